"""A forest plot: a row for each thing compared, and in it a point with its interval."""

import math

import pandas as pd

from helpers.analysis import paper
from helpers.analysis.effects import MARGINS, unit_of
from helpers.analysis.runs import WHOSE
from helpers.report.drawing import GREY, Drawing, colour_of, legend_below, wrapped
from helpers.study.measures.entries import metric_named

_OWNERS = {"yours": "Yours", "recorded": "Recorded", "paper": "The paper"}
_MARKS = {"recorded": "s", "paper": "D"}


def _name(row: pd.Series) -> str:
    return ": ".join(filter(None, [_OWNERS.get(row[WHOSE], row[WHOSE]), row.cell]))


def _nearest(others: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """The cell on the same data, or on that of which it is a part, as `cifar10-subset` is; or else the first."""
    kin = others[others.dataset.str.partition("-")[0] == dataset.partition("-")[0]]
    return others[others.cell == (kin if len(kin) else others).cell.iloc[0]]


def _panel(drawing: Drawing, lead: pd.DataFrame, marks: list[pd.DataFrame], title: str) -> None:
    metric = metric_named(lead.metric.iloc[0])
    unit = unit_of(metric)
    scale = 100 if unit else 1
    several = lead.duplicated("method").any()
    names = [row.method + f", ε = {row.label_smoothing:g}" * bool(several) for row in lead.itertuples()]
    names = [
        wrapped(name + " (untestable)" * (why == "untestable")) for name, why in zip(names, lead.verdict, strict=True)
    ]
    lines = max(2, *(len(name.splitlines()) for name in names))
    axis = f"Change in {metric.label}" + f" ({unit})" * bool(unit)
    height = 1.3 + 0.165 * (lines * len(names) + len(marks) + len(title.splitlines()))
    alt = f"{axis}. " + "; ".join(f"{row.method}: {row.change}" for row in lead.itertuples())
    with drawing.panel(alt, height, xlabel=wrapped(axis, 40 if drawing.across == 1 else 28), title=title) as axes:
        keys: dict[str, object] = {}
        axes.axvline(0, color="black", linewidth=0.8)
        for level, row in enumerate(lead.itertuples()):
            axes.plot([scale * row.low, scale * row.high], [level, level], color=colour_of(row.augmentation))
            axes.plot(scale * row.effect, level, "o", color=colour_of(row.augmentation))
        for others in marks:
            theirs = others.groupby(others.augmentation.map(paper.counterpart)).effect.first()
            places = scale * lead.augmentation.map(paper.counterpart).map(theirs).astype(float)
            if places.notna().any():
                keys.setdefault(_name(lead.iloc[0]), axes.plot([], [], "o-", color=GREY)[0])
                marker = _MARKS.get(others[WHOSE].iloc[0], "^")
                (keys[_name(others.iloc[0])],) = axes.plot(places, range(len(lead)), f"k{marker}", fillstyle="none")
        if margin := scale * MARGINS.get(unit, 0):
            keys["Margin for “no effect”"] = axes.axvspan(-margin, margin, color="#e8e8e8", linewidth=0)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
        legend_below(axes, keys, ncols=1 if drawing.across > 1 else math.ceil(len(keys) / 3) or 1)


def forest(effects: pd.DataFrame, caption: str = "") -> Drawing:
    """The table of `analysis.compare_each`, or several joined, with a panel for each metric and cell.

    If it has a column `whose`, the first owner's rows get the intervals, and the others' are marks beside them.

    >>> from helpers import analysis, plots, study
    >>> effects = analysis.compare_each(study.recorded().query("dataset == 'pacs'"), "domain_error", augmentation="erm")
    >>> len(plots.forest(effects).panels)
    1
    """
    if effects.empty:
        return Drawing().captioned("These records have nothing to compare here.")
    effects = effects if WHOSE in effects else effects.assign(**{WHOSE: ""})
    is_lead = effects[WHOSE] == effects[WHOSE].iloc[0]
    panels = effects[is_lead].groupby(["metric", "cell"], sort=False)
    drawing = Drawing(across=min(2, len(panels)))
    for (metric, _), lead in panels:
        others = effects[~is_lead & (effects.metric == metric)].groupby(WHOSE, sort=False)
        marks = [_nearest(rows, lead.dataset.iloc[0]) for _, rows in others]
        _panel(drawing, lead, marks, wrapped(_name(lead.iloc[0]), 38 if drawing.across == 1 else 26))
    seeds = " to ".join(map(str, sorted({effects[is_lead].seeds.min(), effects[is_lead].seeds.max()})))
    bars = "One seed gives no interval." if seeds == "1" else f"Bars are 95 % intervals over {seeds} seeds."
    reasons = (f"Untestable: {why}." for why in effects[is_lead & (effects.verdict == "untestable")].why.unique())
    return drawing.captioned(" ".join([caption, bars, *reasons]).strip())
