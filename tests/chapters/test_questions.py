import re

import nbformat
import numpy as np
import pandas as pd
import pytest

from helpers.analysis.questions import answers
from helpers.analysis.results import RECORDED, by_dataset
from helpers.chapters.adversarial import masking
from helpers.chapters.findings import OPENINGS, findings
from helpers.chapters.notebook import recorded_results, show
from helpers.chapters.questions import QUESTIONS
from helpers.report.answers import answer_table, sentence
from helpers.report.markup import anchor_of
from helpers.study import plan, profile, records
from helpers.study.measures.entries import MEASURES
from tests.support import ROOT, visible

NAMES = {"norm": "linf", "corruption": "fog", "severity": 1, "name": "trace"}


@pytest.fixture(scope="module")
def planned(shared_home):
    """The plan's grid, with made-up values in which nothing has any effect."""
    random = np.random.default_rng(0)
    rows = [
        task.run.columns | {"metric": name, "value": 0.2 + random.normal() / 1000, "status": "ok"}
        for task in plan.make(profile.load("recorded"), download=False).tasks
        for measurement in task.measurements
        for metric in MEASURES[measurement.name].metrics
        if not metric.mean_of and "{" not in (name := metric.at(domain=task.run.held_out, **NAMES).name)
    ]
    found = records.table(rows)
    found.loc[found.metric == "train_error", "value"] = 0.01
    return found


def changed(rows, where, by):
    return rows.assign(value=rows.value + by * rows.eval(where))


def replies(rows):
    return answers(QUESTIONS, by_dataset(rows))


def test_the_plan_asks_every_question_and_can_find_no_effect(planned):
    found = replies(planned)
    assert [each.results.dataset for each in found] == 2 * ["cifar10-subset"] + ["pacs"] + 7 * ["cifar10-subset"]
    assert {each.effect.verdict for each in found} <= {"no effect", "undecided"}
    words = {number: each.word for number, each in enumerate(found, 1) if each.effect.verdict == "no effect"}
    assert len(words) >= 8 and words == {number: "Yes" if number in (4, 9) else "No" for number in words}
    page = answer_table(QUESTIONS, found).source
    assert "Table 5: −30.6 points in L∞ PGD error, for AugMix on CIFAR-10" in page  # 99.59 to 69.01


@pytest.mark.parametrize(
    ("number", "where", "by", "word"),
    [
        (1, "augmentation == 'augmix' and metric == 'trace'", -0.05, "Yes"),
        (2, "augmentation == 'augmix' and metric == 'corruption_error'", 0.05, "No"),
        (3, "augmentation == 'augmix' and metric.str.startswith('domain')", -0.05, "Yes"),
        (4, "label_smoothing > 0 and metric == 'trace'", 0.05, "No"),
        (5, "metric == 'control/linf/pgd_loss'", 0.05, "Yes"),
        (6, "label_smoothing > 0 and metric == 'linf/pgd_error'", -0.05, "Yes"),
        (7, "label_smoothing > 0 and metric == 'linf/median_distance'", 0.05, "Yes"),
        (8, "augmentation == 'fgsm' and label_smoothing > 0 and metric == 'linf/median_distance'", -0.05, "No"),
        (9, "augmentation == 'sam' and metric == 'corruption_error'", 0.05, "No"),
        (10, "augmentation == 'ball' and metric == 'corruption_error/fog/1'", -0.05, "Yes"),
    ],
)
def test_each_question_finds_an_effect_that_was_planted(planned, number, where, by, word):
    answer = replies(changed(planned, where, by))[number - 1]
    assert answer.word == word and answer.effect.verdict in ("holds", "fails")


@pytest.mark.parametrize(
    ("number", "where", "why"),
    [
        (1, "metric == 'train_error'", "ERM's training error is 21.0 %, above 2 %"),
        (3, "metric.str.startswith('domain')", "ERM's accuracy on unseen domains is 60.0 %, below 70 %"),
        (9, "augmentation == 'sam' and metric == 'trace'", "not as flat"),
    ],
)
def test_a_missed_gate_makes_a_question_untestable_and_says_which(planned, number, where, why):
    answer = replies(changed(planned, where, 0.2))[number - 1]
    assert answer.word == "Untestable" and why in sentence(answer)


@pytest.mark.parametrize(("number", "metric"), [(2, "train_error"), (9, "trace")])
def test_a_gate_that_was_not_measured_is_not_passed(planned, number, metric):
    found = {each.question: each for each in replies(planned[planned.metric != metric])}
    answer = found[QUESTIONS[number - 1]]
    assert answer.word == "Untestable" and "measured" in sentence(answer)


def test_a_section_opens_with_the_recorded_answer_to_its_question(planned):
    rows = changed(planned, "label_smoothing > 0 and metric == 'linf/pgd_error'", -0.05)
    text = visible(show(by_dataset(rows, RECORDED), "Table 5").source)
    assert re.match(r"Yes. On CIFAR-10 subset, smoothing ERM.*s labels changes the L∞ PGD error by −5.0 \[", text)
    assert "PGD can be misled." in text and "Table 5: −30.6 points" in text
    ungated = changed(rows, "metric == 'train_error'", 0.2)
    assert visible(show(by_dataset(ungated, RECORDED), "Table 5").source).startswith("Untestable.")
    unasked = visible(show(by_dataset(rows[rows.dataset != "pacs"], RECORDED), "Table 3").source)
    assert unasked.startswith("Not known.") and "for AugMix on PACS" in unasked


def test_a_figure_of_smoothing_names_the_methods_that_it_lacks(planned):
    text = visible(show(by_dataset(planned)[:1], "Table 8").source)
    assert "Table 9: FGSM training. Not run at every smoothing: SAM, Ball noise and No crop or flip." in text


def test_more_error_without_crops_supports_augmentation_and_with_a_method_goes_against_it(planned):
    rows = changed(planned, "augmentation in ('nocrop', 'cutout') and metric == 'corruption_error'", 0.05)
    main = by_dataset(rows)[0]
    assert [QUESTIONS[1].claim.effect(main, each).verdict for each in ("nocrop", "cutout")] == ["holds", "fails"]
    assert "the sides are reversed" in show([main], "Table 2").source


def test_every_question_and_opening_heads_its_section():
    for each in (*QUESTIONS, *findings(recorded_results(), OPENINGS)):
        chapter, _, anchor = each.place.partition("#")
        cells = [cell.source for cell in nbformat.read(ROOT / "notebooks" / f"{chapter}.ipynb", 4).cells]
        (heading,) = (index for index, cell in enumerate(cells) if f"({anchor})=" in cell)
        assert cells[heading].split(f"({anchor})=\n")[1].count("\n") == 0, "nothing comes before the answer"
        section = re.match(r'(show|answer)\(results, "(.*)"\)', cells[heading + 1])[2]
        assert anchor_of(section) == anchor


def test_a_gain_under_pgd_is_split_into_what_is_real_and_what_is_masked(planned):
    rows = changed(planned, "label_smoothing > 0 and metric == 'linf/pgd_error'", -0.12)
    rows = changed(rows, "label_smoothing > 0 and metric == 'linf/worst_error'", -0.03)
    main, sweep = by_dataset(rows)[:2]
    parts = masking.shares(main, "erm")
    assert [parts[name].effect for name in ("all", "real", "masking")] == pytest.approx([-0.12, -0.03, -0.09], abs=2e-3)
    assert "is masking, and −3.0" in visible(masking.real_or_masked([main]).source)
    at_radius = rows[rows.metric.str.fullmatch("l(inf|2)/(pgd|worst)_error")]
    at_radius = at_radius.assign(metric=at_radius.metric.str.replace("/", "/radius/0.5/"))
    page = masking.real_or_masked(by_dataset(pd.concat([rows, at_radius], ignore_index=True))[:1])
    cells = [float(cell.replace("−", "-")) for cell in re.findall(r"<td>([+−]?[\d.]+)<small>", page.source)]
    assert cells == pytest.approx([-12, -9, -3, 0, 0, 0], abs=0.25)
    saturated = by_dataset(rows.assign(value=rows.value.mask(rows.metric == "linf/worst_error", 1.0)))
    assert "cannot be tested: both sides are saturated" in masking.real_or_masked(saturated[:1]).source
    assert "<figure>" in masking.by_smoothing([sweep]).source and "<figure>" not in masking.by_smoothing([main]).source
