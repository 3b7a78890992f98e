"""A plot of effects: a row for each thing compared, and in it a point with its interval for each series."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS
from helpers.analysis.intervals import Interval
from helpers.analysis.results import Results
from helpers.report.drawing import GREY, Drawing, colour_of, legend_below, markers_for, wrapped
from helpers.report.sentences import bars, not_compared

_THEIRS: dict = {"marker": "D", "fillstyle": "none", "linestyle": "none", "color": "black"}


class Point(NamedTuple):
    row: str
    effect: Interval
    colour: str = GREY
    series: str = ""
    printed: float = math.nan  # the paper's value


def _printed(claim: Claim, results: Results, method: str) -> float:
    """The paper's change for this method, on the same data set."""
    theirs = paper.on_same_data(results)
    if theirs is None or not claim.is_measured(theirs) or paper.counterpart(method) not in claim.compared(theirs):
        return math.nan
    return claim.effect(theirs, paper.counterpart(method)).mean


def points_of(claim: Claim, results: Results, methods: Sequence[str], series: str = "") -> list[Point]:
    return [
        Point(
            results.labels[each], claim.effect(results, each), colour_of(each), series, _printed(claim, results, each)
        )
        for each in methods
    ]


def _has_printed(points: Sequence[Point]) -> bool:
    return not all(math.isnan(point.printed) for point in points)


def draw_forest(drawing: Drawing, points: Sequence[Point], xlabel: str, unit: str = "", title: str = "") -> None:
    """Effects in the `unit` of points or % are drawn in hundredths, over the margin of no effect."""
    scale = 100 if unit in MARGINS else 1
    rows = {row: wrapped(row) for row in dict.fromkeys(point.row for point in points)}
    markers = markers_for(point.series for point in points)
    lines = max(2, len(markers), *(len(label.splitlines()) for label in rows.values()))
    height = 1.1 + 0.165 * (lines * len(rows) + len(markers) + len(title.splitlines()))
    labels = {"xlabel": wrapped(xlabel, 40 if drawing.across == 1 else 30), "title": title}
    with drawing.panel(f"{xlabel}, for {', '.join(rows)}", height, **labels) as axes:
        keys: dict[str, object] = {
            series or "Ours": axes.plot([], [], f"{marker}-", color=GREY)[0]
            for series, marker in markers.items()
            if series or _has_printed(points)
        }
        if _has_printed(points):
            keys["The paper"] = axes.plot([], [], **_THEIRS)[0]
        if margin := scale * MARGINS.get(unit, 0):
            keys["Margin for “no effect”"] = axes.axvspan(-margin, margin, color="#e8e8e8", linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        for row, effect, colour, series, printed in points:
            level = list(rows).index(row) + 0.7 * ((list(markers).index(series) + 0.5) / len(markers) - 0.5)
            axes.plot([scale * effect.low, scale * effect.high], [level, level], color=colour)
            axes.plot(scale * effect.mean, level, markers[series], color=colour)
            axes.plot(scale * printed, level, **_THEIRS)
        axes.set_yticks(range(len(rows)), list(rows.values()))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
        if keys:
            legend_below(axes, keys, ncols=2 if any(markers) else 3, columnspacing=1)


def effect_figure(claim: Claim, results: Results, methods: Sequence[str], title: str = "") -> Drawing:
    """One claim on one data set, with the paper's values on the same axis."""
    points = points_of(claim, results, methods)
    drawing = Drawing(across=1)
    draw_forest(drawing, points, claim.axis, claim.unit, title)
    side = "right" if claim.raises else "left"
    reversals = (
        f" “{results.labels[each]}” takes augmentation away, so for it the sides are reversed."
        for each in filter(claim.is_reversed, methods)
    )
    return drawing.captioned(
        f"{results.title}: how the {claim.metric.label.removeprefix('the ')} changes {claim.comparison}. "
        f"Points {side} of the line support the claim, and {bars(results)}."
        + "".join(reversals)
        + " The paper's networks are larger, and trained for longer." * _has_printed(points)
        + not_compared(claim, results)
    )
