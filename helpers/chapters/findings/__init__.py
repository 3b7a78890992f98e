"""What the book found, for its front page, the README, the heads of sections and the ends of chapters.

The words are written for the recorded study and the numbers come from it. Each finding says what the records must show
for its words to be true, and a test checks that.
"""

from collections.abc import Callable, Sequence

from helpers.analysis.claims import Claim
from helpers.analysis.results import Results
from helpers.chapters import SECTIONS
from helpers.chapters.adversarial.masking import PGD, TRANSFER
from helpers.chapters.findings import augmentation, elsewhere, harder, smoothing
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.chapters.theorems import THEOREMS
from helpers.report.markup import Html, tag
from helpers.study.measures.flatness import TRACE


def theorems(_: Evidence) -> Finding:
    verdicts = [[tally.verdict for tally in theorem.tallies()] for theorem in THEOREMS]
    return Finding(
        "None of the five theorems can be used as printed.",
        "Two have misprints, one is trivial, one is false, and one assumes a contradiction. Each has a corrected form, "
        "which we prove.",
        "verdicts#the-theorems",
        verdicts == [[word, "holds"] for word in ("fails", "fails", "trivial", "fails", "contradictory")],
    )


def shifts(on: Evidence) -> Finding:
    """The generalization chapter's two subjects share a place on the front page."""
    found = augmentation.corruptions(on)
    return found._replace(
        detail=f"{found.detail} On sketches and other unseen styles, a smaller test found no clear gain.",
        is_supported=found.is_supported and elsewhere.domains(on).is_supported,
    )


def flatness(on: Evidence) -> Finding:
    """The flatness chapter's two subjects share a place on the front page."""
    found = augmentation.sharpening(on)
    claim = SECTIONS["Flatness at matched confidence"][0]
    matched = claim.effect(on.main, "erm")
    others = (smoothing.harm, smoothing.matched, harder.harm)
    return found._replace(
        detail=f"{found.detail} Smoothing barely changes the curvature on CIFAR-10, unless the networks are made "
        f"equally confident, when it adds {size(matched)}. On CIFAR-100 and Tiny ImageNet, smoothing about doubles "
        "the curvature.",
        is_supported=found.is_supported and all(find(on).is_supported for find in others),
    )


def other_work(on: Evidence) -> Finding:
    sam = Claim("augmentation", TRACE).effect(on.main, "sam")
    own, twins = (on.main.values(metric, "erm", 0.1).mean() for metric in (PGD, TRANSFER))
    shared = (augmentation.sharpening, augmentation.corruptions, augmentation.correlation, smoothing.masking)
    return Finding(
        "Much the same: flatness is a poor guide to robustness, and smoothing's gain under attack is fragile.",
        "Like Andriushchenko and Mason-Williams, below, we find more robust networks that are no flatter. SAM "
        f"often sharpens by Mason-Williams's measures, but it lowers our trace by {size(sam)}. Unlike Fu, we needed a "
        "better search to undo smoothing's gain: images made for an ordinary network give an error of "
        f"{100 * twins:.0f} %, against PGD's {100 * own:.0f} %.",
        "beyond#other-work",
        sam.verdict == "holds" and twins < own and all(find(on).is_supported for find in shared),
    )


FRONT_PAGE = (
    shifts,
    flatness,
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
    harder.sharpening,
    smoothing.harm,
    harder.harm,
    smoothing.matched,
    augmentation.corruptions,
    harder.corruptions,
    elsewhere.domains,
    smoothing.loss,
    smoothing.masking,
    harder.attack,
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
    augmentation.fit,
    elsewhere.flatness,
    harder.sharpening,
    augmentation.surface,
    smoothing.harm,
    harder.harm,
    smoothing.matched,
    harder.corruptions,
    augmentation.gaussian_noise,
    elsewhere.domains,
    augmentation.coverage,
    smoothing.loss,
    harder.attack,
    smoothing.masking,
    smoothing.plateau,
    smoothing.strength,
    smoothing.more_smoothing,
    smoothing.l2_loss,
    smoothing.l2_error,
    smoothing.clean,
    smoothing.with_fgsm,
    augmentation.cause,
    augmentation.correlation,
    elsewhere.ball_noise,
    augmentation.depth,
    other_work,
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
