"""The trials catch a wrong formula, the questions find what is there, and the tables keep owners apart."""

import math

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.random import default_rng

from helpers import analysis, study, theory
from helpers.study import profile
from helpers.theory import attack, bound, flat_minima
from tests.book import pages

page = pages.definitions("book/verdicts.ipynb")


def is_caught(number):
    return not all(page.TRIALS[number](default_rng(seed))[1] for seed in range(page.CASES))


@pytest.mark.parametrize("number", range(1, 6))
def test_the_trials_refute_the_printed_form_and_never_the_corrected_one(number):
    printed, corrected = page.wrong_cases(number)
    assert printed > 0 and corrected == 0


@pytest.mark.parametrize("factor", [0, 0.999, 1.001])
@pytest.mark.parametrize(
    ("number", "module", "name"),
    [
        (1, theory, "input_semi_axes"),
        (2, theory, "parameter_radius"),
        (3, theory, "flat_radius"),
        (3, flat_minima, "flat_radius_bound"),
        (3, theory, "parameter_radius"),
    ],
)
def test_a_radius_that_is_zero_or_a_little_off_is_caught(monkeypatch, number, module, name, factor):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: factor * right(*arguments))
    assert is_caught(number)


@pytest.mark.parametrize("term", ["training error", "divergence", "capacity", "confidence"])
def test_theorem_4_needs_each_of_its_terms(monkeypatch, term):
    right = bound.corrected_terms
    monkeypatch.setattr(bound, "corrected_terms", lambda *arguments: right(*arguments) | {term: 0})
    assert is_caught(4)


@pytest.mark.parametrize(
    "wrong",
    [lambda _, logits: math.log(logits.shape[1]), lambda right, _: right - math.log(4), lambda right, _: right + 1],
    ids=["no K", "no log c", "too high"],
)
def test_a_wrong_ceiling_on_the_loss_is_caught(monkeypatch, wrong):
    right = attack.loss_ceiling
    monkeypatch.setattr(attack, "loss_ceiling", lambda logits: wrong(right(logits), logits))
    assert is_caught(5)


def test_an_error_that_follows_the_scale_of_the_logits_is_caught(monkeypatch):
    right = attack.loss_and_error

    def with_soft_error(theta, inputs, labels, eta):
        chances = (attack.worst_inputs(theta, inputs, labels, eta) @ theta.T).softmax(1)
        return right(theta, inputs, labels, eta)[0], 1 - float(chances.gather(1, labels[:, None]).mean())

    monkeypatch.setattr(attack, "loss_and_error", with_soft_error)
    assert is_caught(5)


def replies(rows):
    return {number: page.reply(number, effect) for number, effect in page.planned(rows).items()}


def test_the_recorded_answers():
    found = page.planned(study.recorded())
    assert [(page.reply(number, effect), effect.change) for number, effect in found.items()] == [
        ("No", "+19.3 [+9.5, +29.9] %"),
        ("Yes", "−3.5 [−4.6, −2.4] points"),
        ("Undecided", "+2.2 [−1.5, +5.9] points"),
        ("Yes", "+2.1 [−5.3, +10.1] %"),
        ("Yes", "−39.3 [−40.2, −38.5] %"),
        ("Yes", "−10.9 [−11.6, −10.2] points"),
        ("No", "+4.1 [−5.7, +14.9] %"),
        ("Undecided", "−5.4 [−17.2, +8.0] %"),
        ("No", "+3.2 [+2.2, +4.3] points"),
        ("No", "+0.5 [−0.4, +1.3] points"),
    ]
    assert (found[3].seeds_needed(), found[8].seeds_needed()) == (7, 12)


@pytest.fixture(scope="module")
def blank():
    """The recorded runs, with made-up values in which nothing has any effect."""
    asked = r"trace|train_error|corruption_error(/fog/1)?|domain_error/.*|(control/)?linf/(pgd_.*|median_distance)"
    rows = study.recorded().query("dataset in ('cifar10-subset', 'pacs')")
    rows = rows[rows.metric.str.fullmatch(asked)]
    noise = default_rng(0).normal(0.2, 0.001, len(rows))
    return rows.assign(value=pd.Series(noise, rows.index).mask(rows.metric == "train_error", 0.01))


def changed(rows, where, by):
    return rows.assign(value=rows.value + by * rows.eval(where))


def test_no_effect_answers_yes_only_where_the_question_is_of_harm(blank):
    assert replies(blank) == {number: "Yes" if number in (4, 9) else "No" for number in range(1, 11)}


PLANTED = {
    1: ("augmentation == 'augmix' and metric == 'trace'", -0.02),
    2: ("augmentation == 'augmix' and metric == 'corruption_error'", -0.05),
    3: ("augmentation == 'augmix' and metric.str.startswith('domain')", -0.05),
    4: ("augmentation == 'erm' and label_smoothing > 0 and metric == 'trace'", -0.05),
    5: ("augmentation == 'erm' and metric == 'control/linf/pgd_loss'", 0.05),
    6: ("augmentation == 'erm' and label_smoothing > 0 and metric == 'linf/pgd_error'", -0.05),
    7: ("augmentation == 'erm' and label_smoothing > 0 and metric == 'linf/median_distance'", 0.05),
    8: ("augmentation == 'fgsm' and label_smoothing > 0 and metric == 'linf/median_distance'", 0.05),
    9: ("augmentation == 'sam' and metric == 'corruption_error'", -0.15),
    10: ("augmentation == 'ball' and metric == 'corruption_error/fog/1'", -0.05),
}


@pytest.mark.parametrize("supported", [{1, 3, 5, 7, 9}, {2, 4, 6, 8, 10}], ids=["odd", "even"])
def test_each_question_finds_an_effect_that_was_planted_for_it_or_against_it(blank, supported):
    for number, (where, by) in PLANTED.items():
        blank = changed(blank, where, by if number in supported else -by)
    verdicts = {number: effect.verdict for number, effect in page.planned(blank).items()}
    assert verdicts == {number: "holds" if number in supported else "fails" for number in PLANTED}


@pytest.mark.parametrize(
    ("where", "by", "untestable"),
    [
        ("metric == 'train_error'", 0.011, PLANTED.keys() - {3}),
        ("metric.str.startswith('domain')", 0.11, {3}),
        ("augmentation == 'sam' and metric == 'trace'", 0.04, {9}),
    ],
)
def test_a_missed_gate_makes_its_questions_untestable(blank, where, by, untestable):
    assert {n for n, word in replies(changed(blank, where, by)).items() if word == "Untestable"} == untestable


def test_a_gate_that_was_not_measured_is_not_passed(blank):
    assert replies(blank.query("metric != 'train_error' or seed > 0"))[2] == "Untestable"


def test_the_twelve_questions_ask_of_runs_that_the_plan_has():
    grids = profile.load("curvature")
    for part, _, pair in page.twelve().values():
        own = [grid for grid in grids if grid.dataset == page.PARTS[part]]
        planned = {"augmentation": set(own[0].augmentations), "label_smoothing": set(own[0].label_smoothing)}
        planned |= {name: {getattr(grid, name) for grid in own} for name in ("weight_decay", "epochs")}
        assert all(set(np.atleast_1d(values)) <= planned[name] for name, values in pair.items())
        assert len(own[0].seeds) == pages.part(page.PARTS[part]).seed.nunique()


@pytest.mark.parametrize(("metric", "by"), [("train_error", 0.03), ("train_loss", 0.02)])
def test_an_arm_that_does_not_fit_gives_no_verdict_on_flatness(metric, by):
    rows = study.recorded().query("not metric.str.match('tracked|corruption_error/|surface')")
    unfit = changed(rows, f"dataset == 'cifar10-decayed' and augmentation == 'nocrop' and metric == '{metric}'", by)
    untestable = [{n for n, effect in page.planned_second(each).items() if effect.obstacle} for each in (rows, unfit)]
    assert untestable == [set(), {1, 3, 4}]


def test_the_readers_table_comes_first_with_their_names_as_text():
    recorded = study.recorded().query("dataset == 'cifar10-subset' and metric == 'corruption_error'")
    mine = recorded.query("augmentation in ('erm', 'augmix')").replace({"method": {"AugMix": "<b>$x$"}})
    rows = analysis.together(yours=mine.assign(value=2 * mine.value), recorded=recorded, paper=analysis.paper_records())
    rows = rows[rows.metric == "corruption_error"]
    page.in_full.__globals__.update(rows=rows, means=analysis.table(rows, "corruption_error"))
    page.in_full.__globals__.update(changes=analysis.verdicts(rows))
    fold = BeautifulSoup(page.in_full("Table 2", "Augmentation", "corruption_error").source, "html.parser")
    assert [each.text.partition(":")[0] for each in fold.select("strong")] == ["Yours", "Recorded", *["The paper"] * 3]
    yours, ours, theirs = (each.select("tbody tr")[1].text for each in fold.select("table")[:3])
    assert yours.startswith("<b>$x$73.3") and "−7.1 [" in yours and not fold.select("b")
    assert "−3.5 [−4.6, −2.4] pointsholds" in ours and theirs.endswith("−13.1 points")


def test_the_second_study_has_the_verdicts_that_the_pages_give():
    verdicts = {number: effect.verdict for number, effect in page.planned_second(study.recorded()).items()}
    decided = dict.fromkeys([1, 5, 6, 8, 9, 12], "holds") | {2: "fails", 7: "no effect"}
    assert verdicts == decided | dict.fromkeys([3, 4, 10, 11], "undecided")
