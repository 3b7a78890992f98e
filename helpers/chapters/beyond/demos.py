"""Chapter 5: small networks on scikit-learn's wines, which are 13 chemical measurements each and no pictures."""

import itertools

from torch import nn

from helpers import measure
from helpers.analysis.claims import Claim
from helpers.analysis.numbers import heading, number
from helpers.analysis.results import Results
from helpers.chapters.beyond.wines import trained, wines
from helpers.common.draws import normal_like, seeded
from helpers.measure.translation import RADII, translate
from helpers.report.drawing import BLUE, GREY, RED, Drawing
from helpers.report.forest import draw_forest, points_of
from helpers.report.markup import Html, folded, join, table
from helpers.report.side_by_side import judged
from helpers.report.sliders import Demo, Slider
from helpers.study import records
from helpers.study.measures.errors import CLEAN
from helpers.study.measures.flatness import ADAPTIVE_SHARPNESS, LAMBDA_MAX
from helpers.study.metrics import Metric

DEPTHS = (0, 1, 2, 4)
BALLS = (1, 2, 4)
SEEDS = 5
NOISY_ERROR = Metric("noisy_error", "error under noise", "%")
CLAIMS = [Claim("augmentation", each) for each in (LAMBDA_MAX, ADAPTIVE_SHARPNESS, NOISY_ERROR, CLEAN["error"])]


def through_depth(gamma: float, stops: int) -> Demo:
    sliders = Slider.over("radius γ", 0.25, 1.5, min(stops, 6), gamma), Slider("hidden layers", DEPTHS, 2)
    radii = sorted({*(radius for radius in RADII if radius < sliders[0].stops[-1]), *sliders[0].stops})
    (inputs, labels, *_) = wines(0)
    found = {
        depth: translate(trained(depth, [(0, 0)])[0], inputs[:20], labels[:20], radii)["inputs"] for depth in DEPTHS
    }

    def draw(gamma: float, depth: int) -> Drawing:
        drawing = Drawing(quick=True)
        matches = found[depth]
        here = radii.index(gamma)
        labels: dict = {
            "title": "Changes in the logits",
            "xlabel": "By the weights",
            "ylabel": "By the predicted input",
        }
        with drawing.panel("The two changes in the logits, against each other", **labels) as axes:
            axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
            axes.plot(matches.by_weights[:, here], matches.by_inputs[:, here], "o", color=BLUE, markersize=3)
            axes.locator_params(nbins=5)
        labels = {
            "title": "Mismatch of the prediction",
            "xlabel": "Radius γ",
            "ylabel": "Median mismatch",
            "ylim": (-0.03, 1.5),
        }
        with drawing.panel("Mismatch against γ, at each depth", **labels) as axes:
            for other in DEPTHS:
                axes.plot(radii, found[other].mismatch, color="#cccccc")
            axes.plot(radii, matches.mismatch, color=RED)
            height = float(matches.mismatch[here])
            axes.plot(gamma, min(height, 1.45), "^" if height > 1.45 else "o", color=RED, markersize=8)
        outcome = f"the mismatch is {number(height, True)} %" if gamma else "nothing moves"
        return drawing.captioned(
            f"At depth {depth} and γ = {gamma:g}, {outcome}. "
            "Exact predictions lie on the diagonal. The pale curves are the other depths."
        )

    return Demo(draw, *sliders)


def _measured(model: nn.Module, seed: int) -> dict[Metric, float]:
    (inputs, labels, test, answers) = wines(seed)
    flatness = measure.flatness(model, inputs, labels, seed, draws=20)
    copies = test.repeat(20, 1)
    noisy = copies + normal_like(copies, seeded(seed, "noise"))
    return {
        **{metric: getattr(flatness, metric.name) for metric in (LAMBDA_MAX, ADAPTIVE_SHARPNESS)},
        NOISY_ERROR: measure.evaluate(model, noisy, answers.repeat(20)).error,
        CLEAN["error"]: measure.evaluate(model, test, answers).error,
    }


def ball_results() -> Results:
    cases = list(itertools.product((0, *BALLS), range(SEEDS)))
    rows = [
        {"dataset": "wine", "label_smoothing": 0, "seed": seed, "metric": metric.name, "value": value}
        | ({"augmentation": f"ball@{gamma}", "method": f"γ = {gamma}"} if gamma else {"augmentation": "erm"})
        for (gamma, seed), model in zip(cases, trained(2, cases), strict=True)
        for metric, value in _measured(model, seed).items()
    ]
    return Results("wine", records.table(rows))


def ball_noise() -> Html:
    results = ball_results()
    drawing = Drawing()
    body = []
    verdicts = []
    for claim in CLAIMS:
        points = points_of(claim, results, claim.compared(results))
        draw_forest(drawing, points, claim.axis, claim.unit)
        title = f"{heading(claim.metric.label)} ({claim.unit})"
        body += [[f"{title}, {point.row}", judged(point.effect, claim.percent, results)] for point in points]
        verdicts += [point.effect.verdict for point in points]
    gains = verdicts.count("holds")
    losses = verdicts.count("fails")
    drawing.captioned(
        f"The change against training without noise, with 95 % intervals over {SEEDS} seeds. Of these {len(verdicts)} "
        f"changes, {gains} are clear gains, left of the line, and {losses} clear losses."
    )
    return join([drawing.html(), folded("The changes in full", table(["Measure", "Ball noise lowers it"], body))])
