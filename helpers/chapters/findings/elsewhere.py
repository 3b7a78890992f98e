"""Whether the answers carry over to a stronger network, and to other data."""

from helpers.analysis.claims import Claim
from helpers.analysis.effects import MARGINS
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.report.markup import counted
from helpers.study.measures.errors import CLEAN, CORRUPTION_ERROR, OTHER_ERROR
from helpers.study.measures.flatness import ADAPTIVE_SHARPNESS, LPF, TRACE


def _setting(on: Evidence) -> str:
    error = on.stronger.values(CLEAN["error"], "erm", 0).mean()
    return f"On a ResNet-20 with {100 * error:.0f} % error, over {counted(len(on.stronger.seeds), 'seed')}"


def flatness(on: Evidence) -> Finding:
    claims = (Claim("augmentation", metric) for metric in (TRACE, LPF, ADAPTIVE_SHARPNESS))
    trace, lpf, adaptive = (claim.effect(on.stronger, *claim.pooled(on.stronger)) for claim in claims)
    return Finding(
        "In a stronger network, augmentation flattens the minimum by some measures, and not by the trace.",
        f"{_setting(on)}, the five methods raise the trace by only {size(trace)}. They lower "
        f"adaptive sharpness by {size(adaptive)}, and perhaps LPF, by {size(lpf)}.",
        "flatness#table-1",
        lpf.mean < 0 < trace.mean < MARGINS["%"] and (lpf.verdict, adaptive.verdict) == ("undecided", "holds"),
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
    others = Claim("augmentation", OTHER_ERROR).effect(on.stronger, "ball")
    return Finding(
        "Ball noise does better in a stronger network.",
        f"{_setting(on)}, it lowers the error on the other twelve corruptions by {size(others)}.",
        "beyond#ball-noise",
        others.verdict == "holds" and others.mean < -MARGINS["points"],
    )


def harm(on: Evidence) -> Finding:
    change = Claim("smoothing", TRACE).effect(on.cifar100, "erm")
    return Finding(
        "On other data, smoothing may sharpen the minimum.",
        f"On 3,000 CIFAR-100 images, in the one seed so far, it raises ERM's trace by {size(change)}.",
        "flatness#smoothing-and-flatness",
        change.seeds == 1 and change.mean > MARGINS["%"],
    )
