"""Error by corruption, and how densely each method covers the neighbourhood of an image."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Circle

from helpers.analysis.claims import without_additions
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_value, heading
from helpers.analysis.results import SOURCES, Results
from helpers.chapters.generalization import CLAIMS
from helpers.report.drawing import Drawing, colour_of, legend_below, markers_for, wrapped
from helpers.report.maps import corruption_errors, draw_corruptions
from helpers.report.markup import Html, folded, join, table
from helpers.report.scale import provenance
from helpers.report.sentences import left_out, listed
from helpers.report.side_by_side import for_each_dataset, side_by_side, verdict_row
from helpers.study.measures.coverage import COPY, COVERAGE, DISTANCE, NEAR
from helpers.study.measures.errors import CORRUPTION_CELL, CORRUPTION_ERROR
from helpers.study.metrics import Metric


@for_each_dataset
def corruption_map(results: Results) -> Html | None:
    rows = results.records[results.records.label_smoothing == results.smoothings[0]]
    rows = rows.assign(method=rows.augmentation.map(results.labels))
    if not (methods := [m for m, label in results.labels.items() if np.isfinite(corruption_errors(rows, label)).all()]):
        return None
    base = "erm" if "erm" in methods else methods[0]
    drawing = Drawing()
    others = without_additions([each for each in methods if each != base])
    key = draw_corruptions(drawing, rows, results.labels[base], [results.labels[each] for each in others])
    drawing.captioned(f"Means over seeds. {key} {left_out(results)}")
    return join([drawing.html(), provenance(results, CORRUPTION_CELL)])


def _measured(results: Results, metric: Metric, method: str) -> Interval:
    return Interval.of(results.values(metric, method, results.smoothings[0]))


def _draw_copies(drawing: Drawing, results: Results, methods: Sequence[str]) -> None:
    with drawing.panel("Augmented copies of one image, around it", 3.2, title="Copies of one image") as axes:
        for method in methods:
            x, y = (results.of_first_run(COPY.at(axis=axis), method).value for axis in "xy")
            axes.scatter(x, y, s=7, color=colour_of(method), linewidths=0)
        axes.add_patch(Circle((0, 0), 1, fill=False, color="black", linewidth=0.8))
        axes.set(xlabel="Position, in radii of the neighbourhood")
        axes.set_aspect("equal", "datalim")


def _draw_gains(drawing: Drawing, results: Results, methods: Sequence[str]) -> None:
    labels = {"xlabel": "Coverage (1 is uniform noise)", "ylabel": "Change in corruption\nerror (points)"}
    with drawing.panel(
        "Coverage against gain", 2.9 + 0.15 * len(methods), title="Coverage against gain", **labels
    ) as axes:
        axes.axhline(0, color="black", linewidth=0.8)
        keys = {}
        for method, marker in markers_for(methods).items():
            gain = CLAIMS["Table 2"][0].effect(results, method)
            place = _measured(results, COVERAGE, method).mean, 100 * gain.mean
            keys[wrapped(results.labels[method])] = axes.errorbar(
                *place, 100 * gain.half, fmt=marker, color=colour_of(method)
            )
        axes.set_xscale("symlog", linthresh=0.01)
        axes.set_xticks([0, 0.01, 0.1, 1], ["0", "0.01", "0.1", "1"])
        legend_below(axes, keys, ncols=2, columnspacing=0.5)


@for_each_dataset
def _coverage(results: Results) -> Html | None:
    if not (
        methods := [m for m in results.labels if m != "erm" and not math.isnan(_measured(results, COVERAGE, m).mean)]
    ):
        return None
    drawing = Drawing()
    _draw_copies(drawing, results, methods)
    _draw_gains(drawing, results, methods)
    others = [label for method, label in results.labels.items() if method not in ("erm", *methods)]
    drawing.captioned(
        "Figure 4. Each copy lies at its true distance from the image, and the circle is the neighbourhood. "
        "The paper expects the error to fall as coverage grows."
        + f" Coverage does not apply to {listed(others)}."
        * bool(others)
    )
    metrics = COVERAGE, NEAR, DISTANCE
    rows = (
        [results.labels[method], *(as_value(_measured(results, each, method), each.percent) for each in metrics)]
        for method in methods
    )
    header = ["Method", *(heading(each.label, each.percent) for each in metrics)]
    source = provenance(results, CORRUPTION_ERROR, *metrics, COPY)
    return join([drawing.html(), source, folded("Coverage in full", table(header, rows))])


def coverage(study: Sequence[Results]) -> Html:
    return join([_coverage(study), side_by_side(study, map(verdict_row, CLAIMS["Figure 4"]), SOURCES[1:])])
