"""What the recorded study found of augmentation and flatness."""

import numpy as np

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.numbers import as_change, number
from helpers.analysis.results import named
from helpers.augment.simple import default_radius
from helpers.chapters import SECTIONS
from helpers.chapters.beyond.figures import TOLERANCE, mismatches, reach
from helpers.chapters.findings import elsewhere
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.study.measures.coverage import COVERAGE
from helpers.study.measures.errors import CLEAN, NOISE_ERROR, TRAIN
from helpers.study.measures.flatness import ADAPTIVE_SHARPNESS, FLATNESS, LAMBDA_MAX, PAC_BAYES, SURFACE, TRACE


def corruptions(on: Evidence) -> Finding:
    place = "generalization#table-2"
    claim = SECTIONS["Table 2"][0]
    augmix = on.answers[place]
    printed = claim.effect(named(paper.results("Table 2"), "cifar10"), "augmix")
    helpful = [method for method in claim.pooled(on.main) if claim.effect(on.main, method).verdict == "holds"]
    return Finding(
        "Most augmentations help on damaged images.",
        "AugMix, which blends edited copies of an image, lowers the error under noise, blur, fog and the like by "
        f"{size(augmix)}. The paper, with larger networks, has {size(printed)}.",
        place,
        augmix.verdict == "holds" and len(helpful) >= 3,
    )


def gaussian_noise(on: Evidence) -> Finding:
    (claim,) = SECTIONS["Gaussian noise"]
    ball = claim.effect(on.main, "ball")
    five = {claim.effect(on.main, method).verdict for method in claim.pooled(on.main)}
    return Finding(
        "Ball noise does, and the five augmentations go both ways.",
        f"Under the severest Gaussian noise, ball noise lowers the error by {size(ball)}.",
        "generalization#gaussian-noise",
        ball.verdict == "holds" and five >= {"holds", "fails"},
    )


def coverage(on: Evidence) -> Finding:
    ranking = SECTIONS["Figure 4"][0].overall(on.main)
    ball = SECTIONS["Table 2"][0].effect(on.main, "ball")
    covered = on.main.values(COVERAGE, "ball", 0).mean()
    return Finding(
        "Five methods are too few to say, and full coverage is not enough.",
        f"Ball noise has a coverage of {covered:.2f}, yet changes the corruption error by only {as_change(ball, True)} "
        "points. It does far better in the stronger network, which the last chapter describes.",
        "generalization#figure-4",
        (ranking and ranking.verdict, ball.verdict) == ("undecided", "no effect")
        and covered > 0.99
        and elsewhere.ball_noise(on).is_supported,
    )


def ball_noise(on: Evidence) -> Finding:
    place = "beyond#ball-noise"
    others = on.answers[place]
    noise, clean = (Claim("augmentation", each).effect(on.main, "ball") for each in (NOISE_ERROR, CLEAN["error"]))
    return Finding(
        "The augmentation that the theory asks for helps against noise, and not against the rest.",
        f"Ball noise lowers the error on the three noise corruptions by {size(noise)}. On the other twelve it changes "
        f"it by {as_change(others, True)} points, and on clean images it costs {size(clean)}.",
        place,
        (noise.verdict, others.verdict, clean.verdict) == ("holds", "no effect", "fails"),
    )


def sharpening(on: Evidence) -> Finding:
    place = "flatness#table-1"
    claim = SECTIONS["Table 1"][0]
    augmix = on.answers[place]
    printed = claim.effect(named(paper.results("Table 1"), "cifar100"), "augmix")
    return Finding(
        "At equal steps, augmented networks fit less, and have more curvature.",
        f"AugMix raises the loss's total curvature, which is low at a flat minimum, by {size(augmix)}; the paper, on "
        f"CIFAR-100, has a fall of {size(printed)}. But the curvature follows the training loss, and most of our "
        "augmented networks had not fitted their images, so this does not test the paper's claim.",
        place,
        augmix.verdict == "fails" and other_measures(on).is_supported and elsewhere.flatness(on).is_supported,
    )


def other_measures(on: Evidence) -> Finding:
    five = SECTIONS["Table 1"][0].pooled(on.main)
    pooled = {metric: Claim("augmentation", metric).effect(on.main, *five) for metric in FLATNESS}
    decided = {metric: each.verdict for metric, each in pooled.items() if each.verdict in ("holds", "fails")}
    adaptive = pooled[ADAPTIVE_SHARPNESS]
    return Finding(
        "How much sharper depends on the measure.",
        f"Over the five methods, the trace rises by {size(pooled[TRACE])} and λ_max by {size(pooled[LAMBDA_MAX])}. "
        "Those look at the very bottom of the minimum. Of the four that step away from it, μ_PAC-Bayes rises by "
        f"{size(pooled[PAC_BAYES])} and the rest show no clear change. Adaptive sharpness leans the paper's way, by "
        f"{size(adaptive)}.",
        "flatness#table-1",
        decided == dict.fromkeys((TRACE, LAMBDA_MAX, PAC_BAYES), "fails") and adaptive.mean < 0,
    )


def fit(on: Evidence) -> Finding:
    methods = ["erm", "nocrop", *SECTIONS["Table 1"][0].pooled(on.main)]
    plain, bare, *five = (on.main.values(TRAIN["loss"], method, 0).mean() for method in methods)
    return Finding(
        "The curvature may be higher because augmented networks fit their images less closely.",
        f"Their loss on the clean training images is {min(five):.2f} to {max(five):.2f}, against ERM's {plain:.2f}, "
        f"and {bare:.3f} with no crops or flips. Longer training, like the paper's, might reverse the result.",
        "flatness#table-1",
        bare < plain < min(five),
    )


def surface(on: Evidence) -> Finding:
    def floor_and_rim(method: str, plane: str = "filter") -> tuple[float, float]:
        rows = on.main.of_first_run(SURFACE.at(plane=plane), method)
        places = rows[["down", "across"]].astype(int)
        return rows.value.min(), rows.value[places.isin([0, places.down.max()]).any(axis=1)].mean()

    five = SECTIONS["Table 1"][0].pooled(on.main)
    floor, rim = floor_and_rim("erm")
    floors, rims = zip(*map(floor_and_rim, five), strict=True)
    rise, *rises = (high - low for low, high in (floor_and_rim(method, "random") for method in ("erm", *five)))
    return Finding(
        "Like a bowl, which augmentation makes shallower on one plane of two.",
        f"On the plane that is scaled to each filter, ERM's loss rises from {floor:.2f} to {rim:.1f} at the rim. The "
        f"five augmentations start higher, and end lower, at {min(rims):.1f} to {max(rims):.1f}. On the "
        f"paper's own plane they go both ways: the loss rises by {min(rises):.2f} to {max(rises):.2f}, and ERM's by "
        f"{rise:.2f}. All this is one seed.",
        "flatness#figure-3",
        floor < min(floors) and max(floors) < min(rims) and max(rims) < rim and min(rises) < rise < max(rises),
    )


def cause(on: Evidence) -> Finding:
    place = "beyond#sam"
    gap = on.answers[place]
    flatter = {each: Claim("augmentation", each, baseline="augmix").effect(on.main, "sam") for each in FLATNESS}
    return Finding(
        "Flatness alone does not give augmentation's gain.",
        f"SAM, an optimiser that seeks flat minima, has {size(flatter[TRACE])} less curvature than AugMix, and is not "
        f"clearly sharper by any measure. Yet it errs more on damaged images, by {size(gap)}.",
        place,
        (flatter[TRACE].verdict, gap.verdict) == ("holds", "fails") and all(each.mean < 0 for each in flatter.values()),
    )


def correlation(on: Evidence) -> Finding:
    runs = on.main.records.pivot_table("value", ["seed", "augmentation", "label_smoothing"], "metric")
    ranks = runs[["trace", "corruption_error", "train_error"]].groupby("seed").corr("spearman")
    inverses = np.linalg.inv(ranks.to_numpy().reshape(-1, 3, 3))
    partial = float(np.mean(-inverses[:, 0, 1] / np.sqrt(inverses[:, 0, 0] * inverses[:, 1, 1])))
    return Finding(
        "These networks cannot say: both follow how closely each fits its images.",
        "On the CIFAR-10 subset, given the training error, the trace's rank correlation with the corruption error is "
        f"{number(partial, decimals=2)}. The correlations below do not allow for that.",
        "beyond#correlation",
        abs(partial) < 0.1,
    )


def depth(on: Evidence) -> Finding:
    radius = reach(on.main, mismatches(on.main, "inputs", "erm", 0))
    return Finding(
        "When all the weights move, the translation holds only for tiny changes.",
        f"The match is within {100 * TOLERANCE:g} % only for balls of inputs up to γ = {radius:g}. Our ball noise "
        f"has γ = {default_radius(3 * 32 * 32):.1f}.",
        "beyond#depth",
        0 < radius < 0.1,
    )
