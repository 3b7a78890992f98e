"""A finding, and the records that it is held to."""

from collections.abc import Sequence
from typing import NamedTuple

from helpers.analysis.effects import Effect
from helpers.analysis.questions import answers
from helpers.analysis.results import Results, named
from helpers.chapters.questions import QUESTIONS


class Finding(NamedTuple):
    headline: str
    detail: str
    place: str  # its evidence, as chapter#anchor
    is_supported: bool


class Evidence:
    def __init__(self, study: Sequence[Results]) -> None:
        self.main = named(study, "cifar10-subset")
        self.sweep = named(study, "cifar10-sweep")
        self.stronger = named(study, "cifar10")
        self.pacs = named(study, "pacs")
        self.harder = [named(study, name) for name in ("cifar100-subset", "tinyimagenet-subset")]
        # The ten questions' effects, by their places. Their verdicts are corrected for their number.
        self.answers = {each.question.place: each.effect for each in answers(QUESTIONS, study)}


def size(effect: Effect) -> str:
    amount = abs(100 * effect.mean)
    return f"{amount:.1f} points" if effect.unit == "points" else f"{amount:.0f} %"
