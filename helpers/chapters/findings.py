"""What the book found, for its front page, the README and the end of each chapter. The words are written for the
recorded study and the numbers come from it. Each finding says what the records must show for its words to be true,
and a test checks that."""

from collections.abc import Sequence
from typing import NamedTuple

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS, Effect
from helpers.analysis.questions import answers
from helpers.analysis.results import Results, named
from helpers.chapters import SECTIONS
from helpers.chapters.adversarial.masking import shares
from helpers.chapters.questions import QUESTIONS
from helpers.chapters.theorems import THEOREMS
from helpers.report.markup import Html, tag
from helpers.study.measures.attacks import PGD_ERROR, WORST_ERROR
from helpers.study.measures.errors import CORRUPTION_ERROR, TRAIN
from helpers.study.measures.flatness import TRACE


class Finding(NamedTuple):
    headline: str
    detail: str
    place: str  # its evidence, as chapter#anchor
    is_supported: bool


def _size(effect: Effect) -> str:
    size = abs(100 * effect.mean)
    return f"{size:.1f} points" if effect.unit == "points" else f"{size:.0f} %"


def _answer(results: Results, place: str) -> Effect:
    """To one of the ten questions, so its verdict is corrected for their number."""
    return next(each.effect for each in answers(QUESTIONS, [results]) if each.question.place == place)


def _corruptions(results: Results) -> Finding:
    place = "generalization#table-2"
    claim = SECTIONS["Table 2"][0]
    augmix = _answer(results, place)
    printed = claim.effect(named(paper.results("Table 2"), "cifar10"), "augmix")
    helpful = [method for method in claim.pooled(results) if claim.effect(results, method).verdict == "holds"]
    return Finding(
        "Most augmentations help on damaged images.",
        "AugMix, which blends edited copies of an image, lowers the error under noise, blur, fog and the like by "
        f"{_size(augmix)}. The paper, with larger networks, has {_size(printed)}.",
        place,
        augmix.verdict == "holds" and len(helpful) >= 3,
    )


def _sharpening(results: Results) -> Finding:
    place = "flatness#table-1"
    claim = SECTIONS["Table 1"][0]
    augmix = _answer(results, place)
    printed = claim.effect(named(paper.results("Table 1"), "cifar100"), "augmix")
    five = [claim.effect(results, method).verdict for method in claim.pooled(results)]
    return Finding(
        "Against the paper, augmentation makes the minimum sharper.",
        f"All five that we tried raise the total curvature of the loss. AugMix raises it by {_size(augmix)}, where "
        f"the paper, on CIFAR-100, has a fall of {_size(printed)}.",
        place,
        [augmix.verdict, *five] == ["fails"] * 6 and printed.mean < 0,
    )


def _cause(results: Results) -> Finding:
    place = "beyond#sam"
    gap = _answer(results, place)
    flatter = Claim("augmentation", TRACE, baseline="augmix").effect(results, "sam")
    bare, worse = (Claim("augmentation", metric).effect(results, "nocrop") for metric in (TRACE, CORRUPTION_ERROR))
    return Finding(
        "Flatness does not explain augmentation's gain.",
        f"SAM, an optimiser that seeks flat minima, has {_size(flatter)} less curvature than AugMix, yet errs more on "
        f"damaged images, by {_size(gap)}. Leaving out even crops and flips cuts the curvature by {_size(bare)}, and "
        f"raises that error by {_size(worse)}.",
        place,
        (flatter.verdict, gap.verdict, bare.verdict, worse.verdict) == ("holds", "fails", "holds", "fails"),
    )


def _masking(results: Results) -> Finding:
    claim, at_worst = SECTIONS["Table 5"]
    hard, smoothed = (100 * side.mean() for side in claim.sides(results, "erm"))
    worst = 100 * at_worst.sides(results, "erm")[1].mean()
    parts = shares(results, "erm")
    gain = _answer(results, "adversarial#table-5")
    theirs = named(paper.results("Table 5"), "cifar10")
    printed = [100 * claim.sides(theirs, method)[1].mean() for method in claim.compared(theirs)]
    return Finding(
        "Smoothing's gain under attack is mostly the attack losing its way.",
        f"It lowers the error under the standard attack, PGD, from {hard:.1f} to {smoothed:.1f} %; the paper reaches "
        f"{min(printed):.0f} to {max(printed):.0f} %. Stronger attacks of the same size bring ours back to "
        f"{worst:.1f} %.",
        "adversarial#masking",
        gain.verdict == parts["masking"].verdict == "holds" and parts["masking"].high < gain.mean / 2,
    )


def _loss(results: Results) -> Finding:
    place = "adversarial#temperature"
    (claim,), (controlled,) = SECTIONS["Table 4"], SECTIONS["Temperature"]
    loss = claim.effect(results, "erm")
    tempered = Effect.between(claim.sides(results, "erm")[0], controlled.sides(results, "erm")[0], claim.metric)
    return Finding(
        "Smoothing lowers the loss under PGD, partly by lowering confidence.",
        f"The loss falls by {_size(loss)}. Scaling down an ordinary network's outputs, which changes no prediction, "
        f"lowers it by {_size(tempered)}.",
        place,
        loss.verdict == tempered.verdict == _answer(results, place).verdict == "holds",
    )


def _theorems() -> Finding:
    verdicts = [[tally.verdict for tally in theorem.tallies()] for theorem in THEOREMS]
    return Finding(
        "None of the five theorems can be used as printed.",
        "Two have misprints, one is trivial, one is false, and one assumes a contradiction. Each has a corrected form, "
        "which we prove.",
        "verdicts#the-theorems",
        verdicts == [[word, "holds"] for word in ("fails", "fails", "trivial", "fails", "contradictory")],
    )


def _fit(results: Results) -> Finding:
    methods = ["erm", "nocrop", *SECTIONS["Table 1"][0].pooled(results)]
    plain, bare, *five = (results.values(TRAIN["loss"], method, 0).mean() for method in methods)
    return Finding(
        "That may be because augmented networks fit their images less closely.",
        f"Their loss on the clean training images is {min(five):.2f} to {max(five):.2f}, against ERM's {plain:.2f}, "
        f"and {bare:.3f} with no crops or flips. Longer training, like the paper's, might reverse the result.",
        "flatness#table-1",
        bare < plain < min(five),
    )


def _harm(results: Results) -> Finding:
    place = "flatness#smoothing-and-flatness"
    trace = _answer(results, place)
    claim = SECTIONS["Flatness at matched confidence"][0]
    matched = claim.effect(results, *claim.pooled(results))
    return Finding(
        "Smoothing leaves the curvature as it was.",
        f"The change is within {100 * MARGINS['%']:g} %. But against hard-label networks that are scaled to the same "
        f"confidence, smoothed ones have {_size(matched)} more, over ERM and the five methods. Exercise 2 suggests "
        "that the answer could change for networks that are trained to a loss nearer zero.",
        place,
        (trace.verdict, matched.verdict) == ("no effect", "fails"),
    )


def _remainder(results: Results) -> Finding:
    parts = shares(results, "erm", PGD_ERROR.at(norm="l2"), WORST_ERROR.at(norm="l2"))
    return Finding(
        "A small part of that gain may be real.",
        f"Under the L2 attack, which does not fool every image, PGD's error falls by {_size(parts['all'])}, and the "
        f"worst case by {_size(parts['real'])}. A still stronger attack might take that too.",
        "adversarial#masking",
        parts["real"].verdict == "holds" and parts["real"].low > parts["all"].mean / 2,
    )


def _clean(results: Results) -> Finding:
    (claim,) = SECTIONS["Table 8"]
    ours = claim.effect(results, "erm")
    pairs = [(each, method) for each in paper.results("Table 8") for method in claim.pooled(each)]
    raised = sum(claim.effect(*pair).mean > 0 for pair in pairs)
    return Finding(
        "With no attack, smoothing makes no difference to speak of.",
        f"ERM's error moves by less than {100 * MARGINS['points']:g} points. The paper says that it falls, but in its "
        f"own table it rises in {raised} of {len(pairs)} pairs.",
        "adversarial#table-8",
        ours.verdict == "no effect" and raised > len(pairs) / 2,
    )


def main_part(study: Sequence[Results]) -> Results:
    return named(study, "cifar10-subset")


def findings(study: Sequence[Results]) -> list[Finding]:
    """For the front page."""
    return [*(find(main_part(study)) for find in (_corruptions, _sharpening, _cause, _masking, _loss)), _theorems()]


def in_detail(study: Sequence[Results]) -> list[Finding]:
    """For the chapters: all that rest on the records."""
    finders = (_corruptions, _sharpening, _fit, _harm, _cause, _masking, _remainder, _loss, _clean)
    return [find(main_part(study)) for find in finders]


def as_html(found: Sequence[Finding]) -> Html:
    def item(finding: Finding) -> Html:
        page, _, anchor = finding.place.partition("#")
        address = f"{page if page == 'verdicts' else f'../notebooks/{page}'}.html#{anchor}"
        detail = finding.detail.replace(" %", "\u00a0%")
        return tag("li", tag("strong", finding.headline), f" {detail} ", tag("a", "Evidence", href=address))

    return tag("ol", *map(item, found))
