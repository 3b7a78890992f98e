import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from helpers import analysis
from helpers.analysis.correlation import rank_correlation
from tests.support import results


def correlate(given=None, **metrics):
    """Each metric's values are shaped (recipes, seeds)."""
    parts = (results({f"m{index}": row for index, row in enumerate(rows)}, name) for name, rows in metrics.items())
    return analysis.correlate(pd.concat(parts), "a", "b", given)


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
    assert correlate(a=a + shared, b=b + shared).mean == pytest.approx(expected)


def test_few_recipes_give_no_interval_and_a_failed_run_no_correlation():
    values = [[1, 2], [3, 4], [5, 6]]
    found = correlate(a=values, b=values)
    assert found.mean == pytest.approx(1) and math.isnan(found.low) and found.verdict == "undecided"
    assert math.isnan(correlate(a=values, b=[[1, 2], [3, 4], [5, None]]).mean)


def test_a_partial_correlation_is_that_of_the_residuals_of_the_ranks():
    a, b, c = np.random.default_rng(0).normal(size=(3, 12, 1))
    a, b = a + 2 * c, b + 2 * c
    *ranks, given = (stats.rankdata(each[:, 0]) for each in (a, b, c))
    residuals = [each - np.polyval(np.polyfit(given, each, 1), given) for each in ranks]
    assert correlate("c", a=a, b=b, c=c).mean == pytest.approx(np.corrcoef(residuals)[0, 1])
