"""What a claim's comparisons found, in words. They are computed, so that they are true of any records."""

from collections import defaultdict
from collections.abc import Sequence

from helpers.analysis.claims import Claim, without_additions
from helpers.analysis.effects import Effect
from helpers.analysis.numbers import number
from helpers.analysis.results import Results
from helpers.report.markup import Html, counted, join, tag

ONE_SEED = "one seed gives no interval"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def left_out(results: Results) -> str:
    """For a figure that has room only for the paper's methods."""
    shown = without_additions(list(results.labels))
    others = [label for method, label in results.labels.items() if method not in shown]
    return f"It leaves out our additions: {listed(others)}." if others else ""


def not_compared(claim: Claim, results: Results) -> str:
    """Why a figure of smoothing's effect lacks some of the study's methods."""
    if claim.cause != "smoothing":
        return ""
    apart = [method for method in results.labels if method not in claim.methods(results)]
    unpaired = [method for method in claim.methods(results) if method not in claim.compared(results)]
    reasons = {"Judged apart, as in the paper's Table 9": apart, "Not run at every smoothing": unpaired}
    return "".join(f" {why}: {listed([results.labels[m] for m in some])}." for why, some in reasons.items() if some)


def mean_over_smoothings(results: Results) -> str:
    levels = [f"{level:g}" for level in results.smoothings[1:]]
    return f" (the mean over ε = {listed(levels)})" if len(levels) > 1 else ""


def _finding(effect: Effect) -> str:
    if effect.verdict in ("holds", "fails"):
        return "Higher" if effect.mean > 0 else "Lower"
    return effect.verdict.capitalize()


def found(claim: Claim, results: Results, methods: Sequence[str]) -> Html:
    """The methods, grouped by what each does to the metric."""
    groups = defaultdict(list)
    for method in methods:
        effect = claim.effect(results, method)
        size = f" ({number(effect.mean, claim.percent, '+')} {claim.unit})" * (effect.verdict in ("holds", "fails"))
        why = effect.obstacle or ONE_SEED * (effect.seeds == 1)
        groups[_finding(effect), why].append(results.labels[method] + size.replace(" )", ")"))
    order = ("Lower", "Higher", "No effect", "Undecided", "Untestable")
    parts = (
        join([" ", tag("strong", word), f" for {listed(labels)}", f": {why}" * bool(why), "."])
        for (word, why), labels in sorted(groups.items(), key=lambda group: order.index(group[0][0]))
    )
    subject = claim.metric.label.removeprefix("the ")
    mean = mean_over_smoothings(results) * (claim.cause != "augmentation")
    return tag("p", f"The {subject} {claim.comparison}{mean}:", *parts)


def printed(claim: Claim, paper: Sequence[Results], table: str) -> str:
    """Counts the paper's own comparisons, whatever its text says of them."""
    if not (changes := claim.changes(paper)):
        return ""
    ends = min(changes), max(changes)
    low, high = (number(end, claim.percent, "+", 2 if 0 < abs(end) < 1e-3 else None) for end in ends)
    return (
        f"In the paper's {table}, it is lower in {sum(change < 0 for change in changes)} of "
        f"{counted(len(changes), 'comparison')} and higher in {sum(change > 0 for change in changes)}. "
        f"Its changes run from {low} to {high} {claim.unit}, on {listed([each.title for each in paper])}."
    )


def bars(results: Results) -> str:
    return "bars are 95 % intervals over seeds" if len(results.seeds) > 1 else ONE_SEED
