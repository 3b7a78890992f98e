"""The answers to a study's questions, each in a sentence with its number, beside the paper's."""

import math
from collections.abc import Sequence
from dataclasses import replace

from helpers.analysis import paper
from helpers.analysis.numbers import as_change, number
from helpers.analysis.questions import Answer, Question
from helpers.analysis.results import Results
from helpers.report.markup import Html, badge, join, lines, table, tag
from helpers.report.sentences import ONE_SEED


def sentence(answer: Answer) -> str:
    question, results, effect = answer
    size = as_change(effect, True)
    if math.isfinite(effect.mean):
        subject = question.claim.metric.label.removeprefix("the ")
        text = f"On {results.title}, {question.comparison} changes the {subject} by {size} {effect.unit}."
    else:
        text = f"On {results.title}, there is no figure for {question.comparison}{': ' * bool(size)}{size}."
    if effect.obstacle:
        return f"{text} It cannot be tested: {effect.obstacle}."
    if effect.seeds == 1:
        return f"{text} {ONE_SEED.capitalize()}."
    if effect.verdict == "undecided" and effect.low * effect.high > 0:
        text += " That does not survive the correction."
    if needed := effect.seeds_needed():
        verdict = effect.projected(needed).verdict
        text += f" If the mean and the spread hold, {needed} seeds would settle it, as “{verdict}”."
    return f"{text} {question.caveat}".strip()


def _printed(question: Question, ours: Results | None = None) -> str:
    """The paper's nearest figure. It has no controls and no ERM under attack, so this says what it did compare."""
    claim = replace(question.printed or question.claim, control=None)
    theirs = [each for each in paper.results(question.table) if claim.is_measured(each)] if question.table else []
    if not theirs:
        return ""
    same = ours and paper.on_same_data(ours, question.table)
    results = same if same and claim.is_measured(same) else theirs[0]
    method = question.family if question.family in claim.compared(results) else claim.compared(results)[0]
    change = f"{number(claim.effect(results, method).mean, True, '+')} {claim.unit} in {claim.metric.label}"
    control = ", with no control" * bool(question.claim.control)
    return f"{question.table}: {change}, for {results.labels[method]} on {results.title}{control}"


def opening(question: Question, answers: Sequence[Answer]) -> Html:
    """For the head of the question's section."""
    answer = next((each for each in answers if each.question is question), None)
    word, ours = (answer.word, sentence(answer)) if answer else ("Not known", "The recorded study has not run this.")
    printed = _printed(question, answer.results if answer else None)
    theirs = f"The paper's {printed}." if printed else "The paper does not test it."
    planned = tag("small", "One of the ten planned questions")
    return tag("p", tag("strong", f"{word}."), f" {ours} {theirs} ", planned, class_="answer")


def answer_table(questions: Sequence[Question], answers: Sequence[Answer]) -> Html:
    found = {answer.question.text: answer for answer in answers}
    rows: list[list[object]] = []
    for place, question in enumerate(questions, 1):
        chapter, _, anchor = question.place.partition("#")
        title = tag("a", f"{place}. {question.text}", href=f"../notebooks/{chapter}.html#{anchor}")
        if answer := found.get(question.text):
            verdict = join([badge(answer.effect.verdict), f" {answer.word}." * (answer.word in ("Yes", "No"))])
            ours, theirs = lines(verdict, sentence(answer)), _printed(question, answer.results)
        else:
            ours, theirs = join(["Not run"]), _printed(question)
        rows.append([title, ours, tag("small", theirs or "Not tested")])
    return table(["Question", "Answer", "The paper"], rows)


def as_text(questions: Sequence[Question], answers: Sequence[Answer]) -> str:
    head = (
        f"Of the book's {len(questions)} questions, this study asks {len(answers)}. Holm's correction covers them all."
    )
    return "\n".join([head, *(f"\n{each.question.text} {each.word}.\n  {sentence(each)}" for each in answers)])
