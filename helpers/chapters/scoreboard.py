"""Every claim with its verdict, for the appendix."""

from collections.abc import Sequence
from typing import NamedTuple

from helpers.analysis import paper
from helpers.analysis.claims import Claim
from helpers.analysis.questions import answers
from helpers.analysis.results import BUILD, PAPER, RECORDED, Results
from helpers.chapters import CHAPTERS
from helpers.chapters.questions import QUESTIONS
from helpers.chapters.theorems import THEOREMS, Theorem
from helpers.report.answers import answer_table
from helpers.report.markup import Html, anchor_of, badge, folded, join, lines, note, table, tag
from helpers.report.side_by_side import of_source, scales, side_by_side, verdict_row


class Line(NamedTuple):
    chapter: str
    section: str
    claim: Claim

    @property
    def text(self) -> str:
        return f"{self.claim.statement} ({self.section})" if self.section[-1].isdigit() else self.claim.statement


LINES = [
    Line(name, section, claim)
    for name, chapter in CHAPTERS.items()
    for section, claims in chapter.CLAIMS.items()
    for claim in claims
    if claim.headline
]


def _link(text: str, chapter: str, section: str) -> Html:
    return tag("a", text, href=f"../notebooks/{chapter}.html#{anchor_of(section)}")


def _theorem_row(theorem: Theorem) -> list[Html]:
    printed, corrected = theorem.tallies()
    return [
        lines(_link(theorem.name, theorem.chapter, theorem.anchor), theorem.gist),
        lines(badge(printed.verdict), theorem.why, f"{theorem.tried} is {printed}."),
        lines(badge(corrected.verdict), f"It is {corrected}."),
    ]


def theorems() -> Html:
    return table(["Theorem, and what can be proved", "As printed", "Corrected"], map(_theorem_row, THEOREMS))


def questions(results: Sequence[Results]) -> Html:
    recorded, built = (answers(QUESTIONS, of_source(results, source)) for source in (RECORDED, BUILD))
    return join([answer_table(QUESTIONS, recorded), folded(BUILD, answer_table(QUESTIONS, built)) if built else ""])


def experiments(results: Sequence[Results]) -> Html:
    rows = (verdict_row(line.claim, _link(line.text, line.chapter, line.section)) for line in LINES)
    return join(
        [
            side_by_side([*paper.results(), *results], rows),
            note(tag("strong", f"{PAPER}. "), paper.scale()),
            scales(results),
        ]
    )
