"""The front page's figure: the paper's two ends, flatness and robustness, set against each other."""

from collections.abc import Sequence

from helpers.analysis.claims import Claim
from helpers.analysis.results import Results, named
from helpers.report.drawing import GREY, Drawing, colour_of, legend_below, markers_for
from helpers.report.markup import Html, join, note
from helpers.report.scale import rows_link, rows_of
from helpers.study.measures.errors import CORRUPTION_ERROR
from helpers.study.measures.flatness import TRACE

_CORNERS = {"Flatter and better:\nthe paper's claim": (0.02, "left"), "Sharper and better": (0.98, "right")}


def main_figure(study: Sequence[Results]) -> Drawing:
    results = named(study, "cifar10-subset")
    curvature, error = (Claim("augmentation", metric) for metric in (TRACE, CORRUPTION_ERROR))
    drawing = Drawing(across=1)
    labels = {"xlabel": "Change in total curvature (%)", "ylabel": "Change in error on damaged images (points)"}
    with drawing.panel(
        "Each method's change in corruption error against its change in curvature", 4.6, **labels
    ) as axes:
        axes.axhline(0, color="black", linewidth=0.8)
        axes.axvline(0, color="black", linewidth=0.8)
        keys = {}
        for method, marker in markers_for(error.compared(results)).items():
            x, y = (claim.effect(results, method) for claim in (curvature, error))
            bars: dict = {"color": colour_of(method), "linewidth": 1}
            axes.plot([100 * x.low, 100 * x.high], [100 * y.mean] * 2, **bars)
            axes.plot([100 * x.mean] * 2, [100 * y.low, 100 * y.high], **bars)
            (keys[results.labels[method]],) = axes.plot(100 * x.mean, 100 * y.mean, marker, markersize=6, **bars)
        axes.margins(y=0.12)
        for text, (place, side) in _CORNERS.items():
            axes.text(place, 0.02, text, transform=axes.transAxes, ha=side, va="bottom", color=GREY, size=8.5)
        legend_below(axes, keys, ncols=2, fontsize=7.5, columnspacing=0.6, handletextpad=0)
    return drawing.captioned(
        "How nine ways to train change the curvature (across) and the error on damaged images (up), against plain "
        "training with crops and flips. The paper expects its five augmentations, in the key's left column, at the "
        "lower left. Bars are 95 % intervals. FGSM training uses attacked images, and ball noise is the augmentation "
        "that the paper's theory asks for."
    )


def with_rows(study: Sequence[Results]) -> Html:
    hard = named(study, "cifar10-subset").records.query("label_smoothing == 0")
    return join([main_figure(study).html(), note(rows_link(rows_of(hard, TRACE, CORRUPTION_ERROR)))])
