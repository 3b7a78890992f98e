"""Error against the radius and the strength of an attack, and the temperature control."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_value, heading
from helpers.analysis.results import Results
from helpers.chapters.adversarial import CLAIMS
from helpers.report.drawing import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, Drawing, legend_below
from helpers.report.markup import Html, join, lines, note, table
from helpers.report.scale import provenance
from helpers.report.side_by_side import for_each_dataset
from helpers.study.measures import attacks, twins
from helpers.study.metrics import NORMS, Metric

STAGE = attacks.STAGE.at(norm="linf")
BY_RADIUS = {field: metric.at(norm="linf") for field, metric in attacks.AT_RADIUS.items()}


def _averaged(results: Results) -> list[str]:
    """The methods of Table 5's verdict, or else whatever was run."""
    return CLAIMS["Table 5"][0].pooled(results) or list(results.labels)


def _over_methods(results: Results, metric: Metric, smoothing: float) -> Interval:
    methods = _averaged(results)
    return Interval.of(sum(results.values(metric, method, smoothing) for method in methods) / len(methods))


def _means_over(results: Results) -> str:
    return f"Means over {', '.join(results.labels[method] for method in _averaged(results))}"


def _curves(
    axes: Axes, results: Results, places: Sequence, metrics: Sequence[Metric], dashes: str
) -> dict[str, Line2D]:
    """One for each amount of smoothing, by its label."""
    colours = dict(zip(reversed(results.smoothings), itertools.cycle((RED, BLUE, GREEN, PINK, ORANGE, SKY))))
    keys = {}
    for smoothing in results.smoothings:
        points = [_over_methods(results, metric, smoothing) for metric in metrics]
        mean, half = (100 * np.array([getattr(point, part) for point in points]) for part in ("mean", "half"))
        colour = colours[smoothing] if smoothing else GREY
        (keys[f"ε = {smoothing:g}"],) = axes.plot(places, mean, dashes, marker="o", color=colour)
        axes.fill_between(
            places, (mean - half).clip(0), (mean + half).clip(max=100), color=colour, alpha=0.12, linewidth=0
        )
    return keys


@for_each_dataset
def attack_curves(results: Results) -> Html | None:
    radii = sorted(results.variants(BY_RADIUS["pgd_error"], "radius"), key=float)
    steps = sorted(results.variants(attacks.AFTER_STEPS, "steps"), key=int)
    stages = results.variants(STAGE, "stage")
    if not (steps and stages):
        return None
    drawing = Drawing()
    places = list(map(float, radii))
    with drawing.panel(
        "Error against the attack's radius", 3.6, title="By radius", xlabel="L∞ radius η", ylabel="Error (%)"
    ) as axes:
        styles = {}
        for field, dashes, name in (("pgd_error", "--", "PGD"), ("worst_error", "-", "Worst case")):
            keys = _curves(axes, results, places, [BY_RADIUS[field].at(radius=radius) for radius in radii], dashes)
            (styles[name],) = axes.plot([], [], dashes, color="black")
        legend_below(axes, keys | styles, ncols=3, columnspacing=1)
        axes.set_xscale("log")
        axes.set_xticks(places, [f"{place:.2g}" for place in places])
        axes.minorticks_off()
    with drawing.panel("Error against the attack's strength", 3.6, title="By strength", ylabel="Error (%)") as axes:
        later = [stage for stage in stages if stage not in ("clean", "pgd")]
        names = [f"PGD-{count}" for count in steps] + [f"+ {stage}" for stage in later]
        metrics = [attacks.AFTER_STEPS.at(steps=count) for count in steps] + [STAGE.at(stage=stage) for stage in later]
        legend_below(axes, _curves(axes, results, names, metrics, "-"), ncols=2)
        axes.tick_params("x", labelrotation=60)
    caption = (
        f"{_means_over(results)}, with 95 % bands over seeds. A gap between dashed and solid is error that PGD misses. "
        "In the second panel, each + adds one of the worst case's attacks to the tables' PGD."
    )
    drawn = BY_RADIUS["pgd_error"], BY_RADIUS["worst_error"], attacks.AFTER_STEPS, STAGE
    return join([drawing.captioned(caption).html(), provenance(results, *drawn)])


@for_each_dataset
def temperature_control(results: Results) -> Html | None:
    if not results.has(twins.TEMPERATURE):
        return None
    smoothed = results.smoothings[-1]
    controls = {attacks.PGD_LOSS: twins.TEMPERED_LOSS, attacks.PGD_ERROR: twins.TEMPERED_ERROR}
    rows = []
    for norm, pair in itertools.product(NORMS, controls.items()):
        metric, tempered = (each.at(norm=norm) for each in pair)
        cells = ((metric, 0), (metric, smoothed), (tempered, smoothed))
        values = (as_value(_over_methods(results, *cell), metric.percent) for cell in cells)
        stacked = (lines(*value.split(" ", 1)) for value in values)  # ± beneath, to fit a column
        rows.append([heading(metric.label, metric.percent), *stacked])
    temperature = as_value(_over_methods(results, twins.TEMPERATURE, smoothed), False)
    caption = f"{_means_over(results)}, ± 95 % intervals. The temperature is {temperature}."
    header = ["Measure", "Hard labels", f"ε = {smoothed:g}", "Hard, tempered"]
    source = provenance(results, *controls, *controls.values(), twins.TEMPERATURE)
    return join([table(header, rows), note(caption), source])
