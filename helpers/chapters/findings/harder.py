"""Whether the answers carry over to CIFAR-100 and Tiny ImageNet. Each pair of numbers is in that order."""

from collections.abc import Sequence

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS, Effect
from helpers.analysis.results import Results, named
from helpers.chapters import SECTIONS
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.study.measures.errors import CLEAN, CORRUPTION_ERROR, TRAIN
from helpers.study.measures.flatness import TRACE


def _sizes(effects: Sequence[Effect]) -> str:
    first, second = map(size, effects)
    return f"{first.split()[0]} and {second}"


def _setting(on: Evidence) -> str:
    cifar, tiny = (100 * each.values(CLEAN["error"], "erm", 0).mean() for each in on.harder)
    return (
        f"With 3,000 training images, ERM's test error is {cifar:.0f} % on CIFAR-100 and {tiny:.0f} % on Tiny ImageNet."
    )


def _pooled(claim: Claim, study: Sequence[Results]) -> list[Effect]:
    return [claim.pooled_effect(each) for each in study]


def _printed(table: str) -> list[Results]:
    return [named(paper.results(table), name) for name in ("cifar100", "tinyimagenet")]


def sharpening(on: Evidence) -> Finding:
    main, *changes = _pooled(Claim("augmentation", TRACE), [on.main, *on.harder])
    missed = max(each.values(TRAIN["error"], method, 0).mean() for each in on.harder for method in each.labels)
    return Finding(
        "On harder data, augmentation raises the curvature far more.",
        f"{_setting(on)} The five methods raise the trace by {_sizes(changes)}, against {size(main)} on the CIFAR-10 "
        f"subset. But they leave up to {100 * missed:.0f} % of the training images wrong, so some of those networks "
        "are far from a minimum.",
        "flatness#table-1",
        all(each.low > main.high and each.mean > 3 * main.mean > 0 for each in changes) and missed > 0.1,
    )


def harm(on: Evidence) -> Finding:
    changes = _pooled(Claim("smoothing", TRACE), on.harder)
    return Finding(
        "On harder data, smoothing about doubles the curvature.",
        f"On 3,000 images of CIFAR-100 and of Tiny ImageNet, it raises ERM's trace by {_sizes(changes)}. We did "
        "not measure that at matched confidence, and do not know why it differs from CIFAR-10.",
        "flatness#smoothing-and-flatness",
        all(each.low > MARGINS["%"] and 0.75 < each.mean < 1.25 for each in changes),
    )


def corruptions(on: Evidence) -> Finding:
    claim = Claim("augmentation", CORRUPTION_ERROR)
    ours, theirs = _pooled(claim, on.harder), _pooled(claim, _printed("Table 2"))
    return Finding(
        "Where the networks learn little, the gain is small.",
        f"{_setting(on)} The five methods lower the corruption error by {_sizes(ours)}; the paper has "
        f"{_sizes(theirs)}.",
        "generalization#table-2",
        all(printed.mean / 2 < each.low and each.mean < 0 for each, printed in zip(ours, theirs, strict=True)),
    )


def attack(on: Evidence) -> Finding:
    claim = SECTIONS["Table 5"][0]
    least = min(side.mean() for each in on.harder for side in claim.sides(each, "erm"))
    return Finding(
        "On harder data, PGD fools nearly every image either way.",
        f"{_setting(on)} Under PGD it is {100 * least:.1f} % or more, with or without smoothing. The paper's "
        f"augmented networks gain little there too: {_sizes(_pooled(claim, _printed('Table 5')))}.",
        "adversarial#table-5",
        least > 0.98 and all(abs(each.mean) < MARGINS["points"] for each in _pooled(claim, on.harder)),
    )
