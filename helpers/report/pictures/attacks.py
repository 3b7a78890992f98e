"""Error against the radius and the strength of an attack, and the temperature control."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from helpers.report.columns import for_each_dataset
from helpers.report.drawing import BLUE, GREY, RED, Drawing
from helpers.report.intervals import Interval
from helpers.report.markup import Html, join, lines, note, table
from helpers.report.results import Results
from helpers.report.verdicts import TABLES


def _averaged(results: Results) -> list[str]:
    """The methods of Table 5's verdict, or else whatever was run."""
    return TABLES["Table 5"][0].pooled(results) or list(results.labels)


def _over_methods(results: Results, metric: str, smoothing: float) -> Interval:
    methods = _averaged(results)
    return Interval.of(sum(results.values(metric, method, smoothing) for method in methods) / len(methods))


def _means_over(results: Results) -> str:
    return f"Means over {', '.join(results.labels[method] for method in _averaged(results))}"


def _curve(axes: Axes, results: Results, places: Sequence, metrics: Sequence[str], dashes: str, name: str = "") -> None:
    for smoothing in results.smoothings:
        points = [_over_methods(results, metric, smoothing) for metric in metrics]
        mean, half = (100 * np.array([getattr(point, part) for point in points]) for part in ("mean", "half"))
        colour = GREY if smoothing == 0 else RED if smoothing == results.smoothings[-1] else BLUE
        axes.plot(places, mean, dashes, marker="o", color=colour, label=f"ε = {smoothing:g}{name}")
        axes.fill_between(
            places, (mean - half).clip(0), (mean + half).clip(max=100), color=colour, alpha=0.12, linewidth=0
        )
    axes.legend()


@for_each_dataset
def attack_curves(results: Results) -> Html | None:
    radii = sorted({name.split("/")[0] for name in results.under("linf/radius")}, key=float)
    steps, stages = [name.split("/")[0] for name in results.under("linf/steps")], results.under("linf/stage")
    if not (steps and stages):
        return None
    drawing, places = Drawing(), list(map(float, radii))
    with drawing.panel(
        "Error against the attack's radius", title="By radius", xlabel="L∞ radius η", ylabel="Error (%)"
    ) as axes:
        for kind, dashes, name in (("pgd", "--", ", PGD"), ("worst", "-", ", worst case")):
            _curve(axes, results, places, [f"linf/radius/{radius}/{kind}_error" for radius in radii], dashes, name)
        axes.set_xscale("log")
        axes.set_xticks(places, [f"{place:.2g}" for place in places])
        axes.minorticks_off()
    with drawing.panel("Error against the attack's strength", title="By strength", ylabel="Error (%)") as axes:
        later = [stage for stage in stages if stage not in ("clean", "pgd")]
        names = [f"PGD-{count}" for count in steps] + [f"+ {stage}" for stage in later]
        metrics = [f"linf/steps/{count}/pgd_error" for count in steps] + [f"linf/stage/{stage}" for stage in later]
        _curve(axes, results, names, metrics, "-")
        axes.tick_params("x", labelrotation=60)
    caption = (
        f"{_means_over(results)}, with 95 % bands over seeds. A gap between dashed and solid is error that PGD misses. "
        "In the second panel, each + adds a stage of the cascade to the tables' PGD. "
    )
    return drawing.captioned(caption + results.scale("linf/pgd_error")).html()


@for_each_dataset
def temperature_control(results: Results) -> Html | None:
    if not results.has("control/temperature"):
        return None
    rows, smoothed = [], results.smoothings[-1]
    for claim in (claim for name in ("Table 4", "Table 5", "Table 6", "Table 7") for claim in TABLES[name][:1]):
        cells = ((claim.metric, 0), (claim.metric, smoothed), (f"control/{claim.metric}", smoothed))
        values = (_over_methods(results, *cell).as_value(claim.percent) for cell in cells)
        rows.append([claim.heading, *(lines(*value.split(" ", 1)) for value in values)])  # ± beneath, to fit a column
    temperature = _over_methods(results, "control/temperature", smoothed).as_value(False)
    caption = f"{_means_over(results)}, ± 95 % intervals. The temperature is {temperature}."
    return join([table(["Measure", "Hard labels", f"ε = {smoothed:g}", "Hard, tempered"], rows), note(caption)])
