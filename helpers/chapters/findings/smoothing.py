"""What the recorded study found of label smoothing."""

from operator import attrgetter

from helpers.analysis import paper
from helpers.analysis.claims import Claim, smoothed_erm
from helpers.analysis.effects import MARGINS, Effect
from helpers.analysis.numbers import as_change, number
from helpers.analysis.results import named
from helpers.chapters import SECTIONS
from helpers.chapters.adversarial.masking import DISTANCE, PGD, WORST, shares
from helpers.chapters.findings.evidence import Evidence, Finding, size
from helpers.study.measures.attacks import AFTER_STEPS, AT_RADIUS, PGD_ERROR, WORST_ERROR
from helpers.study.measures.twins import MARGIN, TEMPERED_LOSS


def harm(on: Evidence) -> Finding:
    place = "flatness#smoothing-and-flatness"
    claim = SECTIONS["Smoothing and flatness"][0]
    pooled = claim.pooled_effect(on.main)
    return Finding(
        "On the CIFAR-10 subset, smoothing barely changes the curvature.",
        f"Over ERM and the five methods it rises by {as_change(pooled, True)} %. That excludes zero, so the tables say "
        f"“fails”, but it is far inside the {100 * MARGINS['%']:g} % that counts as no effect. Exercise 2 suggests "
        "that the answer could change for networks that are trained to a loss nearer zero.",
        place,
        (on.answers[place].verdict, pooled.verdict) == ("no effect", "fails") and pooled.high < MARGINS["%"] / 3,
    )


def matched(on: Evidence) -> Finding:
    claim = SECTIONS["Flatness at matched confidence"][0]
    change = claim.effect(on.main, "erm")
    return Finding(
        "At the same confidence, a smoothed network is the sharper one.",
        f"For ERM, it has {size(change)} more curvature.",
        "flatness#flatness-at-matched-confidence",
        change.verdict == "fails",
    )


def loss(on: Evidence) -> Finding:
    (claim,), (controlled,) = SECTIONS["Table 4"], SECTIONS["Temperature"]
    change = claim.effect(on.main, "erm")
    tempered = Effect.between(claim.sides(on.main, "erm")[0], controlled.sides(on.main, "erm")[0], claim.metric)
    return Finding(
        "Smoothing lowers the loss under PGD, partly by lowering confidence.",
        f"The loss falls by {size(change)}. Scaling down an ordinary network's outputs, which changes no prediction, "
        f"lowers it by {size(tempered)}.",
        "adversarial#table-4",
        change.verdict == tempered.verdict == on.answers["adversarial#temperature"].verdict == "holds",
    )


def masking(on: Evidence) -> Finding:
    claim, at_worst = SECTIONS["Table 5"]
    hard, smoothed = (100 * side.mean() for side in claim.sides(on.main, "erm"))
    worst = 100 * at_worst.sides(on.main, "erm")[1].mean()
    parts = shares(on.main, "erm")
    gain = on.answers["adversarial#table-5"]
    theirs = named(paper.results("Table 5"), "cifar10")
    printed = [100 * claim.sides(theirs, method)[1].mean() for method in claim.compared(theirs)]
    return Finding(
        "Smoothing's gain under attack is mostly the attack losing its way.",
        "PGD, the standard attack, searches for a tiny change to an image that fools the network. Smoothing lowers "
        f"the error that it finds from {hard:.1f} to {smoothed:.1f} %; the paper's smoothed CIFAR-10 networks have "
        f"{min(printed):.0f} to {max(printed):.0f} %. A better search, with the same limit on the change, brings ours "
        f"back to {worst:.1f} %.",
        "adversarial#masking",
        gain.verdict == parts["masking"].verdict == "holds" and parts["masking"].high < gain.mean / 2,
    )


def plateau(on: Evidence) -> Finding:
    rows = MARGIN.select(on.main.records).astype({"point": int})
    start = rows[(rows.point == 0) & (rows.line == "pgd")].value
    ends = rows[rows.point == rows.point.max()].groupby("line").value.median()
    return Finding(
        "It starts on a plateau, whose slope does not lead to the boundary.",
        f"On {len(start)} of the images where it missed an error, a few from each seed, the right class leads by a "
        f"median of {start.median():.1f}, and still by {ends['pgd']:.1f} where PGD ends. As far away in another "
        f"direction, it trails by {-ends['nearest']:.1f}.",
        "adversarial#plateau",
        ends["nearest"] < 0 < start.median() / 2 < ends["pgd"],
    )


def distance(on: Evidence) -> Finding:
    place = "adversarial#distance"
    effects = on.answers[place], on.answers["adversarial#table-9"]
    plain, fgsm = (f"{number(each.low, True, '+')} and {number(each.high, True, '+')} %" for each in effects)
    return Finding(
        "Smoothing moves the boundary little, if at all.",
        f"The median distance to it changes by between {plain}, which only just counts as no effect. Under "
        f"FGSM training the change is between {fgsm}, and undecided.",
        place,
        [each.verdict for each in effects] == ["no effect", "undecided"] and effects[0].high > 0.9 * MARGINS["%"],
    )


def with_fgsm(on: Evidence) -> Finding:
    by_pgd, at_worst = (claim.effect(on.main, "fgsm") for claim in SECTIONS["Table 9"][:2])
    return Finding(
        "By the paper's measure it does, but mostly by masking.",
        f"PGD's error, in the figure, falls by {size(by_pgd)}, and the worst case by {size(at_worst)}. The planned "
        "answer rests on the distance to the boundary, which is in the full table.",
        "adversarial#table-9",
        by_pgd.verdict == at_worst.verdict == "holds" and at_worst.low > by_pgd.mean / 2,
    )


def strength(on: Evidence) -> Finding:
    at_worst = AT_RADIUS["worst_error"].at(norm="linf")
    by_radius = (smoothed_erm(on.sweep, at_worst.at(radius=each)) for each in on.sweep.variants(at_worst, "radius"))
    most = min(by_radius, key=attrgetter("mean"))
    usual, longer = (smoothed_erm(on.sweep, each) for each in (PGD, AFTER_STEPS.at(steps=50)))
    return Finding(
        "The gain shrinks as the attack gets stronger, and little is left at any radius.",
        f"At ε = 0.1 it is {size(usual)} after 7 steps of PGD, and {size(longer)} after 50. In the worst case it is "
        f"{size(most)}, at the radius that suits smoothing best.",
        "adversarial#strength",
        usual.high < longer.low < 0 and usual.mean / 3 < most.mean < 0,
    )


def more_smoothing(on: Evidence) -> Finding:
    levels = on.sweep.smoothings
    by_pgd, at_worst = ([100 * on.sweep.values(each, "erm", level).mean() for level in levels] for each in (PGD, WORST))
    moved = smoothed_erm(on.sweep, DISTANCE, levels[-1])
    return Finding(
        "It misleads PGD more.",
        f"As ε goes from 0 to {levels[-1]:g}, PGD's error falls from {by_pgd[0]:.1f} to {by_pgd[-1]:.1f} %, while the "
        f"worst case stays at {min(at_worst):.1f} % or more. That is too near the ceiling to show a real gain, and the "
        "distance to the boundary shows no clear one.",
        "adversarial#more-smoothing",
        by_pgd == sorted(by_pgd, reverse=True) and min(at_worst) > 99 and moved.low < 0 < moved.high,
    )


def l2_loss(on: Evidence) -> Finding:
    (claim,) = SECTIONS["Table 6"]
    change = claim.effect(on.main, "erm")
    tempered = Claim("smoothing", claim.metric, control=TEMPERED_LOSS.at(norm="l2")).effect(on.main, "erm")
    return Finding(
        "Yes, and again partly by lowering confidence.",
        f"ERM's loss falls by {size(change)}, and by {size(tempered)} against hard labels at the same confidence.",
        "adversarial#table-6",
        change.high < tempered.low and tempered.verdict == "holds",
    )


def l2_error(on: Evidence) -> Finding:
    parts = shares(on.main, "erm", PGD_ERROR.at(norm="l2"), WORST_ERROR.at(norm="l2"))
    return Finding(
        "Smoothing lowers the error under the L2 attack too, and a small part of that may be real.",
        f"On the CIFAR-10 subset, this attack does not fool every image. PGD's error falls by {size(parts['all'])}, "
        f"and the worst case by {size(parts['real'])}. A still stronger attack might take that too.",
        "adversarial#table-7",
        parts["real"].verdict == "holds" and parts["real"].low > parts["all"].mean / 2,
    )


def clean(on: Evidence) -> Finding:
    (claim,) = SECTIONS["Table 8"]
    printed = claim.changes(paper.results("Table 8"))
    raised = sum(change > 0 for change in printed)
    return Finding(
        "With no attack, smoothing makes no difference to speak of.",
        f"On the CIFAR-10 subset, ERM's error moves by less than {100 * MARGINS['points']:g} points. The paper says "
        f"that it falls, but in its own table it rises in {raised} of {len(printed)} pairs.",
        "adversarial#table-8",
        claim.effect(on.main, "erm").verdict == "no effect" and raised > len(printed) / 2,
    )
