"""Is flatness the cause of robustness? Its correlation with error across runs, and SAM as a control."""

from collections.abc import Sequence
from dataclasses import replace

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.correlation import FEWEST_RECIPES, across_runs, by_recipe
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change
from helpers.analysis.results import PAPER, Results
from helpers.report import sentences
from helpers.report.drawing import Drawing, colour_of, legend_below, markers_for
from helpers.report.forest import Point, draw_forest, points_of
from helpers.report.markup import Html, folded, join, note, table, tag, unbroken
from helpers.report.scale import provenance
from helpers.report.side_by_side import for_each_dataset
from helpers.study.measures.errors import CORRUPTION_ERROR, DOMAIN_ERROR
from helpers.study.measures.flatness import FLATNESS, TRACE

# Each outcome's metric, and its sign against that metric. The paper expects every measure to rise with error.
OUTCOMES = {"corruption error": (CORRUPTION_ERROR, 1), "domain accuracy": (DOMAIN_ERROR, -1)}
SAM_METRICS = (TRACE, CORRUPTION_ERROR, DOMAIN_ERROR)


def _summary(outcome: str, with_error: Sequence[Interval]) -> str:
    agree = sum(found.low > 0 for found in with_error)
    differ = sum(found.high < 0 for found in with_error)
    return (
        f"By {agree} of the {len(with_error)} measures, flatter networks have a clearly better {outcome}, "
        f"and by {differ} a clearly worse one."
    )


def _draw_runs(drawing: Drawing, results: Results, outcome: str) -> None:
    (metric, sign) = OUTCOMES[outcome]
    markers = markers_for(results.labels)
    sharpness, errors = (by_recipe(results, name, results.recipes) for name in (TRACE, metric))
    labels = {"title": "Each recipe and seed", "xlabel": "The Hessian's trace", "ylabel": f"{outcome.capitalize()} (%)"}
    with drawing.panel(f"{outcome.capitalize()} against the trace", 2.8 + 0.09 * len(markers), **labels) as axes:
        keys: dict[str, object] = {}
        for (method, smoothing), x, y in zip(results.recipes, sharpness, errors, strict=True):
            style: dict = {"color": colour_of(method), "fillstyle": "none" if smoothing else "full"}
            (points,) = axes.plot(x, 100 * (y if sign > 0 else 1 - y), markers[method], **style)
            keys.setdefault(results.labels[method].partition(" (in place")[0], points)
        legend_below(axes, keys, ncols=2, fontsize=7, columnspacing=0.5, handletextpad=0)


def _correlations(results: Results) -> Html | None:
    with_error = {
        outcome: own
        for outcome, (metric, _) in OUTCOMES.items()
        if (own := {each.label: found for each in FLATNESS if (found := across_runs(results, each, metric))})
    }
    if not with_error:
        return None
    points = [
        Point(label.removeprefix("the "), found if OUTCOMES[outcome][1] > 0 else -found, series=f"with {outcome}")
        for outcome, own in with_error.items()
        for label, found in own.items()
    ]
    drawing = Drawing()
    recipes = len(results.recipes)
    draw_forest(drawing, points, "Rank correlation", title="Each measure")
    _draw_runs(drawing, results, next(iter(with_error)))
    drawing.captioned(
        f"The paper expects corruption error to rise with each measure. There are {recipes} recipes, and bars are 95 % "
        "intervals." + " Hollow points are smoothed." * any(results.smoothings)
    )
    summary = " ".join(_summary(outcome, list(own.values())) for outcome, own in with_error.items())
    if recipes < FEWEST_RECIPES:
        summary = f"An interval needs {FEWEST_RECIPES} recipes, so these correlations decide nothing."
    outcomes = (OUTCOMES[outcome][0] for outcome in with_error)
    source = note("From its Tables 1 and 2.") if results.source == PAPER else provenance(results, *FLATNESS, *outcomes)
    rows = ([f"{point.row}, {point.series}", unbroken(as_change(point.effect, False))] for point in points)
    in_full = folded("The correlations in full", table(["Measure", "Correlation"], rows))
    return join([tag("p", summary), drawing.html(), source, in_full])


def flatness_against_error(study: Sequence[Results]) -> Html:
    return for_each_dataset(_correlations)([*study, *paper.results("Table 1", "Table 2")])


def _against_sam(results: Results) -> Html | None:
    control = results.method_of("sam")
    claims = [Claim("augmentation", metric) for metric in SAM_METRICS if results.has(metric)]
    if not claims or control not in claims[0].compared(results):
        return None
    changes = sentences.listed(
        [f"{as_change(c.effect(results, control), True)} {c.unit} in {c.metric.label}" for c in claims]
    )
    against = [replace(claim, baseline="sam") for claim in claims]
    methods = against[0].compared(results)
    drawing = Drawing().captioned(
        "Each method against SAM, with 95 % intervals. Points left of the line are flatter than SAM, or more accurate."
    )
    for claim in against:
        draw_forest(drawing, points_of(claim, results, methods), claim.axis, claim.unit)
    return join(
        [
            tag("p", f"Against ERM, SAM makes a change of {changes}."),
            drawing.html(),
            provenance(results, *(claim.metric for claim in claims)),
            folded("The changes in full", *(sentences.found(claim, results, methods) for claim in against)),
        ]
    )


def sam(study: Sequence[Results]) -> Html:
    return for_each_dataset(_against_sam)(study)
