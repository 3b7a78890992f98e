"""Questions that are fixed before a study: one comparison each, behind gates, and corrected together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from helpers.analysis.claims import Claim
from helpers.analysis.effects import Effect, holm
from helpers.analysis.results import Results
from helpers.study.measures.errors import DOMAIN_ERROR, TRAIN

MOST_TRAINING_ERROR = 0.02
LEAST_DOMAIN_ACCURACY = 0.7


def fit(results: Results) -> tuple[str, float]:
    """What ERM's gate looks at, and its value."""
    least = results.smoothings[0]
    if any(results.held_out):
        return "ERM's accuracy on unseen domains", 1 - float(results.values(DOMAIN_ERROR, "erm", least).mean())
    return "ERM's training error", float(results.values(TRAIN["error"], "erm", least).mean())


def fit_in_words(results: Results) -> str:
    name, value = fit(results)
    return f"{name} is {100 * value:.1f} %"


def unfitted(results: Results) -> str:
    """How ERM misses its gate, if it is known to. The claims are about networks that are at a minimum."""
    _, value = fit(results)
    if any(results.held_out):
        missed, limit = value < LEAST_DOMAIN_ACCURACY, f"below {100 * LEAST_DOMAIN_ACCURACY:g} %"
    else:
        missed, limit = value > MOST_TRAINING_ERROR, f"above {100 * MOST_TRAINING_ERROR:g} %"
    return f"{fit_in_words(results)}, {limit}" if missed else ""


def missed_gate(results: Results) -> str:
    name, value = fit(results)
    return f"{name} was not measured" if math.isnan(value) else unfitted(results)


@dataclass(frozen=True)
class Question:
    text: str
    claim: Claim
    family: str  # of the one method that answers it
    comparison: str  # the change that is made, as the subject of a sentence
    place: str  # its section, as chapter#anchor
    table: str = ""  # the paper's table that bears on it
    printed: Claim | None = None  # that table's comparison, if it is not this one
    asks_for_no_harm: bool = False  # so that no effect means yes
    caveat: str = ""  # what its answer cannot show
    premise: Callable[[Results], str] = lambda results: ""  # a gate of its own; it says how it is missed

    def effect(self, results: Results) -> Effect | None:
        method = results.method_of(self.family)
        if method not in self.claim.compared(results) or not self.claim.is_measured(results):
            return None
        found = self.claim.effect(results, method)
        return replace(found, obstacle=missed_gate(results) or self.premise(results) or found.obstacle)


class Answer(NamedTuple):
    question: Question
    results: Results
    effect: Effect

    @property
    def word(self) -> str:
        """The verdict, as a reply to the question."""
        none = "Yes" if self.question.asks_for_no_harm else "No"
        words = {"holds": "Yes", "fails": "No", "no effect": none, "untestable": "Untestable", "undecided": "Undecided"}
        return words[self.effect.verdict]


def answers(questions: Sequence[Question], study: Sequence[Results]) -> list[Answer]:
    """Each question goes to the first data set that ran its comparison, taking those that pass ERM's gate first.
    One that none ran is left out."""
    ordered = sorted(study, key=lambda results: bool(missed_gate(results)))
    found = []
    for question in questions:
        candidates = (Answer(question, each, effect) for each in ordered if (effect := question.effect(each)))
        if answer := next(candidates, None):
            found.append(answer)
    corrected = holm([answer.effect for answer in found], len(questions))
    return [answer._replace(effect=effect) for answer, effect in zip(found, corrected, strict=True)]
