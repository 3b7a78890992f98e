import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers.analysis.results import by_dataset
from helpers.chapters.beyond import causes
from scipy import stats

from helpers.analysis import paper
from helpers.analysis.correlation import across_runs, rank_correlation
from helpers.study.metrics import Metric
from tests.support import results

A = Metric("a", "a")
B = Metric("b", "b")


def study(**metrics):
    """Each metric's values, shaped (recipes, seeds)."""
    parts = (
        results({f"m{index}": row for index, row in enumerate(values)}, metric).records
        for metric, values in metrics.items()
    )
    return by_dataset(pd.concat(parts))[0]


def test_the_interval_is_bonett_and_wrights():
    """The example of ci.spear in the manual of Bonett's R package statpsych."""
    y = np.array([21, 4, 9, 12, 35, 18, 10, 22, 24, 1, 6, 8, 13, 16, 19])
    x = np.array([67, 28, 30, 28, 52, 40, 25, 37, 44, 10, 14, 20, 28, 40, 51])
    found = rank_correlation(y[:, None], x[:, None])
    assert (found.mean, found.low, found.high) == pytest.approx((0.8699639, 0.5840951, 0.9638297))


@pytest.mark.parametrize("recipes", [4, 5, 6])
def test_seeds_that_agree_decide_at_most_one_chance_ranking_in_twenty(recipes):
    order = np.arange(recipes)[:, None].repeat(3, 1)
    verdicts = [rank_correlation(order, order[list(other)]).verdict for other in itertools.permutations(range(recipes))]
    assert verdicts.count("undecided") >= 0.95 * len(verdicts) and (verdicts[-1] == "holds") == (recipes > 4)


def test_what_the_runs_of_one_seed_share_is_no_correlation():
    a, b = np.random.default_rng(0).normal(size=(2, 9, 3))
    shared = 100 * np.arange(3)
    expected = np.mean([stats.spearmanr(a[:, seed], b[:, seed])[0] for seed in range(3)])
    assert across_runs(study(a=a + shared, b=b + shared), A, B).mean == pytest.approx(expected)


def test_few_recipes_give_no_interval_and_a_failed_run_no_correlation():
    values = [[1, 2], [3, 4], [5, 6]]
    found = across_runs(study(a=values, b=values), A, B)
    assert found.mean == pytest.approx(1) and math.isnan(found.low) and found.verdict == "undecided"
    assert math.isnan(across_runs(study(a=values, b=[[1, 2], [3, 4], [5, None]]), A, B).mean)


def test_accuracy_has_the_opposite_sign_to_error_and_the_paper_is_shown():
    rising = np.arange(12).reshape(6, 2) / 20
    found = study(**{"lambda_max": rising, "corruption_error": -rising, "domain_error/a": rising})
    ours, theirs = causes.flatness_against_error([found]).source.split("The paper: CIFAR-100")
    assert ours.count("−1.00 [−1.00, −0.") == 2
    assert "By 0 of the 1 measures, flatter networks have a clearly better corruption error, and by 1" in ours
    assert "By 1 of the 1 measures, flatter networks have a clearly better domain accuracy, and by 0" in ours
    printed = (
        paper.figures().query("dataset == 'cifar100' and table <= 2").pivot_table("value", "augmentation", "metric")
    )
    assert f"{stats.spearmanr(printed.lambda_max, printed.corruption_error)[0]:+.3f} [" in theirs
