"""Ball noise across its radius, and how far the translation theorems carry to a trained network."""

import numpy as np

from helpers.analysis.claims import Claim
from helpers.analysis.intervals import Interval
from helpers.analysis.results import Results
from helpers.augment import methods
from helpers.report import sentences
from helpers.report.drawing import BLUE, GREY, RED, Drawing
from helpers.report.forest import draw_forest, points_of
from helpers.report.markup import Html, folded, join, table, tag
from helpers.report.scale import provenance
from helpers.report.side_by_side import for_each_dataset, judged
from helpers.study.measures.errors import CLEAN, NOISE_ERROR, OTHER_ERROR
from helpers.study.measures.translation import MISMATCH

ERRORS = {"The 3 noise corruptions": NOISE_ERROR, "The other 12": OTHER_ERROR, "Clean images": CLEAN["error"]}
BALLS = {"weights": ("Theorem 1", BLUE), "inputs": ("Theorem 2", RED)}
TOLERANCE = 0.1


@for_each_dataset
def ball_noise(results: Results) -> Html | None:
    """Each method with ball noise in it is compared with the same method without."""
    bases = {method: methods.recorded(method).without("ball").name for method in results.labels}
    pairs = {method: base for method, base in bases.items() if base != method and base in results.labels}
    if not pairs or not results.has(NOISE_ERROR):
        return None
    summary = [
        sentences.found(Claim("augmentation", metric, baseline=base), results, [m for m in pairs if pairs[m] == base])
        for base in dict.fromkeys(pairs.values())
        for metric in (OTHER_ERROR, NOISE_ERROR)
    ]
    errors = {name: metric for name, metric in ERRORS.items() if results.has(metric)}
    points = []
    tables = []
    for method, base in pairs.items():
        claims = {name: Claim("augmentation", metric, baseline=base) for name, metric in errors.items()}
        own = [point for name, claim in claims.items() for point in points_of(claim, results, [method], name)]
        points += own
        rows = ([point.series, judged(point.effect, True, results)] for point in own)
        tables.append(table([tag("strong", results.labels[method]), f"Against {results.labels[base]}"], rows))
    drawing = Drawing(across=1).captioned(
        f"What adding ball noise does. Points left of the line are gains, and {sentences.bars(results)}."
    )
    draw_forest(drawing, points, "Change in error (points)", "points")
    source = provenance(results, *errors.values())
    return join([*summary, drawing.html(), source, folded("The changes in full", *tables)])


def _radii(results: Results) -> list[str]:
    return sorted(results.variants(MISMATCH, "radius"), key=float)


def mismatches(results: Results, ball: str, method: str, smoothing: float) -> list[Interval]:
    return [Interval.of(results.values(MISMATCH.at(ball=ball, radius=r), method, smoothing)) for r in _radii(results)]


def reach(results: Results, found: list[Interval]) -> float:
    """The radius up to which the mismatch stays within the tolerance."""
    means = np.array([each.mean for each in found])
    good = int((means <= TOLERANCE).cumprod().sum())
    return np.nan if np.isnan(means).any() else float(["0", *_radii(results)][good])


def _reach_in_words(results: Results, ball: str, radius: float) -> str:
    subject = f"For a ball of {ball}, the median mismatch"
    if np.isnan(radius):
        return f"{subject} is unknown, since a run is missing."
    if radius:
        return f"{subject} stays within {100 * TOLERANCE:g} % up to γ = {radius:g}."
    return f"{subject} is over {100 * TOLERANCE:g} % even at γ = {_radii(results)[0]}."


@for_each_dataset
def translation_error(results: Results) -> Html | None:
    if not (radii := _radii(results)):
        return None
    method, smoothing = results.of_first_run(MISMATCH)[["augmentation", "label_smoothing"]].iloc[0]
    drawing = Drawing()
    places = list(map(float, radii))
    findings = []
    labels = {"xlabel": "Radius γ, in weights or in pixels", "ylabel": "Mismatch of the prediction"}
    with drawing.panel("Mismatch against γ", 3.5, title=results.labels[method], **labels) as axes:
        axes.axhline(1, color=GREY, linestyle=":", label="not moving the input")
        for ball, (theorem, colour) in BALLS.items():
            found = mismatches(results, ball, method, smoothing)
            mean, low, high = np.array([(each.mean, each.low, each.high) for each in found]).T
            axes.plot(places, mean, "o-", color=colour, label=f"ball of {ball}, as in {theorem}")
            axes.fill_between(places, low.clip(0), high, color=colour, alpha=0.12, linewidth=0)
            findings.append(_reach_in_words(results, ball, reach(results, found)))
        axes.set_ylim(0, min(3, max(1.2, axes.get_ylim()[1])))
        axes.set_xscale("log")
        axes.set_xticks(places[::2], radii[::2])
        axes.minorticks_off()
        axes.figure.legend(loc="outside lower center", labelspacing=0.2)
    drawing.captioned(" ".join([*findings, "Bands are 95 % intervals."]))
    return join([drawing.html(), provenance(results, MISMATCH)])
