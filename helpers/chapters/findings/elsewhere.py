"""Whether the answers carry over to a stronger network, and to unseen domains."""

import math

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS
from helpers.analysis.numbers import as_change, number
from helpers.analysis.questions import fit, unfitted
from helpers.analysis.results import named
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.report.markup import counted
from helpers.study.measures.errors import CLEAN, CORRUPTION_ERROR, DOMAIN_ERROR, OTHER_ERROR
from helpers.study.measures.flatness import FLATNESS, LPF, TRACE


def _setting(on: Evidence) -> str:
    error = on.stronger.values(CLEAN["error"], "erm", 0).mean()
    seeds = counted(len(on.stronger.seeds), "seed")
    return f"On one published ResNet-20 with {100 * error:.0f} % error, trained for two more epochs ({seeds})"


def flatness(on: Evidence) -> Finding:
    five = Claim("augmentation", LPF).pooled(on.stronger)
    pooled = {metric: Claim("augmentation", metric).effect(on.stronger, *five) for metric in FLATNESS}
    decided = {metric: each.verdict for metric, each in pooled.items() if each.verdict in ("holds", "fails")}
    least = min(on.stronger.values(LPF, method, 0).mean() for method in ("erm", *five))
    guessing = math.log(10)
    return Finding(
        "In a stronger network, augmentation flattens the minimum by one measure of six.",
        f"{_setting(on)}, the five methods lower LPF by {size(pooled[LPF])}. But its noise ruins all these networks: "
        f"their losses are {least:.1f} or more, and guessing gives {guessing:.1f}. The other measures show no clear "
        f"change, and the trace's is {as_change(pooled[TRACE], True)} %.",
        "flatness#table-1",
        decided == {LPF: "holds"} and least > guessing,
    )


def cause(on: Evidence) -> Finding:
    flatter, worse = (
        Claim("augmentation", metric, baseline="augmix").effect(on.stronger, "sam")
        for metric in (TRACE, CORRUPTION_ERROR)
    )
    return Finding(
        "A stronger network agrees about SAM.",
        f"{_setting(on)}, it has {size(flatter)} less curvature than AugMix, and errs more by {size(worse)}.",
        "beyond#sam",
        (flatter.verdict, worse.verdict) == ("holds", "fails"),
    )


def ball_noise(on: Evidence) -> Finding:
    others, overall, trace = (
        Claim("augmentation", metric).effect(on.stronger, "ball") for metric in (OTHER_ERROR, CORRUPTION_ERROR, TRACE)
    )
    best = min(on.stronger.labels, key=lambda method: on.stronger.values(CORRUPTION_ERROR, method, 0).mean())
    return Finding(
        "Ball noise does better in a stronger network, though not by lowering its curvature.",
        f"{_setting(on)}, it lowers the error on the other twelve corruptions by {size(others)}, and on all fifteen by "
        f"{size(overall)}, more than any other method. Yet it raises the trace by {size(trace)}.",
        "beyond#ball-noise",
        (others.verdict, trace.verdict, best) == ("holds", "fails", "ball") and others.mean < -MARGINS["points"],
    )


def domains(on: Evidence) -> Finding:
    claim = Claim("augmentation", DOMAIN_ERROR)
    printed = named(paper.results("Table 3"), "pacs")
    effects = [claim.effect(on.pacs, method) for method in claim.compared(on.pacs)]
    best, *others = sorted(effects, key=lambda effect: effect.mean)
    gains = sorted(-100 * change for change in claim.changes([printed]))
    accuracy = 1 - printed.values(DOMAIN_ERROR, "erm", 0).mean()
    return Finding(
        "On unseen domains, no method shows a clear gain, but three seeds leave room for one.",
        f"Over PACS's four domains, the error is {size(best)} lower with PixMix, and "
        f"{number(others[0].mean, True)} to {number(others[-1].mean, True)} higher with the other four methods. All "
        f"five intervals include zero. In the paper every method lowers it, by {gains[0]:.1f} to {gains[-1]:.1f}. "
        f"Our networks are smaller, and trained briefly: ERM's accuracy is {100 * fit(on.pacs)[1]:.1f} %, just over "
        f"our plan's floor, against the paper's {100 * accuracy:.1f} %.",
        "generalization#table-3",
        best == claim.effect(on.pacs, on.pacs.method_of("pixmix"))
        and best.mean < 0 < min(others[0].mean, gains[0])
        and all((each.seeds, each.verdict) == (3, "undecided") for each in effects)
        and not unfitted(on.pacs),
    )
