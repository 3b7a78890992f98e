"""What the book found, for its front page, the README, the heads of sections and the ends of chapters.

The words are written for the recorded study and the numbers come from it. Each finding says what the records must show
for its words to be true, and a test checks that.
"""

from collections.abc import Callable, Sequence

from helpers.analysis.results import Results
from helpers.chapters.findings import augmentation, elsewhere, smoothing
from helpers.chapters.findings.evidence import Evidence, Finding
from helpers.chapters.theorems import THEOREMS
from helpers.report.markup import Html, tag


def theorems(_: Evidence) -> Finding:
    verdicts = [[tally.verdict for tally in theorem.tallies()] for theorem in THEOREMS]
    return Finding(
        "None of the five theorems can be used as printed.",
        "Two have misprints, one is trivial, one is false, and one assumes a contradiction. Each has a corrected form, "
        "which we prove.",
        "verdicts#the-theorems",
        verdicts == [[word, "holds"] for word in ("fails", "fails", "trivial", "fails", "contradictory")],
    )


FRONT_PAGE = (
    augmentation.corruptions,
    augmentation.sharpening,
    augmentation.cause,
    smoothing.masking,
    smoothing.loss,
    theorems,
)
# For the chapters' ends.
CONCLUSIONS = (
    augmentation.sharpening,
    augmentation.other_measures,
    augmentation.fit,
    elsewhere.flatness,
    smoothing.harm,
    elsewhere.harm,
    smoothing.matched,
    augmentation.corruptions,
    smoothing.loss,
    smoothing.masking,
    smoothing.l2_error,
    smoothing.distance,
    smoothing.clean,
    augmentation.cause,
    elsewhere.cause,
    augmentation.ball_noise,
    elsewhere.ball_noise,
    augmentation.depth,
)
# Each opens its section, after the answer to any of the ten questions.
OPENINGS = (
    augmentation.other_measures,
    elsewhere.flatness,
    augmentation.surface,
    elsewhere.harm,
    smoothing.matched,
    augmentation.gaussian_noise,
    smoothing.loss,
    smoothing.masking,
    smoothing.plateau,
    smoothing.strength,
    smoothing.more_smoothing,
    smoothing.l2_loss,
    smoothing.l2_error,
    smoothing.clean,
    augmentation.cause,
    augmentation.correlation,
    elsewhere.ball_noise,
    augmentation.depth,
)


def findings(study: Sequence[Results], finders: Sequence[Callable[[Evidence], Finding]] = FRONT_PAGE) -> list[Finding]:
    evidence = Evidence(study)
    return [find(evidence) for find in finders]


def as_opening(finding: Finding) -> Html:
    return tag(
        "p", tag("strong", finding.headline), f" {finding.detail} ", tag("small", "Exploratory"), class_="answer"
    )


def as_html(found: Sequence[Finding]) -> Html:
    def item(finding: Finding) -> Html:
        page, _, anchor = finding.place.partition("#")
        address = f"{page if page == 'verdicts' else f'../notebooks/{page}'}.html#{anchor}"
        return tag("li", tag("strong", finding.headline), f" {finding.detail} ", tag("a", "Evidence", href=address))

    return tag("ol", *map(item, found))
