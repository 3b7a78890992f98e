import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from helpers.analysis.effects import Effect, holm
from helpers.analysis.intervals import Interval
from helpers.analysis.numbers import as_change
from helpers.study.measures.errors import CORRUPTION_ERROR
from helpers.study.measures.flatness import TRACE


def in_points(*changes, base=0.5, **options):
    return Effect.between([base] * len(changes), base + np.array(changes) / 100, CORRUPTION_ERROR, **options)


def test_a_ratio_is_the_paired_t_test_of_the_logs():
    before, after = np.array([[100, 2000, 30, 7], [60, 900, 21, 4]])
    found = Effect.between(before, after, TRACE)
    expected = stats.ttest_rel(np.log(after), np.log(before))
    assert (found.low, found.high) == pytest.approx(np.expm1(expected.confidence_interval()))
    assert found.effect == pytest.approx(stats.gmean(after / before) - 1) and found.unit == "%"
    assert found.p_value == pytest.approx(expected.pvalue) and found.verdict == "holds"


@pytest.mark.parametrize(
    ("effect", "verdict", "why"),
    [
        (in_points(-3, -3.5, -4), "holds", ""),
        (in_points(-3, -3.5, -4, raises=True), "fails", ""),
        (in_points(0.3, 0.35, 0.4), "fails", ""),
        (in_points(-0.3, 0.1, 0.4), "no effect", ""),
        (in_points(-0.3, 0.1, 1.4), "undecided", ""),
        (in_points(-9), "undecided", ""),
        (in_points(-0.5, -0.5, -0.5), "untestable", "no spread"),
        (in_points(-0.5, -0.6, -0.7, base=1), "untestable", "saturated"),
        (in_points(-5, -6, -7, base=1), "holds", ""),
        (Effect.between([10, 10, 10], [9.7, 10, 10.4], TRACE), "no effect", ""),
        (Effect.between([10, 10, 10], [9, 10, 11], TRACE), "undecided", ""),
        (Effect.between([0, 1, 1], [1, 2, 3], TRACE), "untestable", "no ratio"),
    ],
)
def test_verdicts(effect, verdict, why):
    assert effect.verdict == verdict and why in effect.obstacle and bool(why) == bool(effect.obstacle)


def test_holm_is_the_closed_test_of_bonferronis():
    """A hypothesis falls when every set that holds it has a p-value below 5 % over its size."""
    random = np.random.default_rng(0)
    example = in_points(-3, -3.5, -4)
    for _ in range(100):
        p_values = [*random.uniform(0, 0.04, 4), 1]  # the fifth question was not run
        sets = [each for size in range(1, 6) for each in itertools.combinations(p_values, size)]
        expected = [all(min(each) < 0.05 / len(each) for each in sets if p in each) for p in p_values[:4]]
        corrected = holm([replace(example, p_value=p) for p in p_values[:4]], 5)
        assert [each.verdict == "holds" for each in corrected] == expected


def ten_effects(random, seeds, truth):
    """Errors on 400 images, and skewed curvatures. As in the study, the comparisons share a baseline and seeds."""
    luck = random.normal(size=seeds) + random.normal(size=(2, 6, seeds)) / 2
    shift = truth * np.array([0, 1, 1, 1, 1, 1])[:, None]
    errors = random.binomial(400, 0.35 + 0.02 * luck[0] + shift) / 400
    traces = 300 * (1 + shift) * np.exp(luck[1] / 3)
    pairs = ((errors, CORRUPTION_ERROR), (traces, TRACE))
    return [Effect.between(rows[0], after, metric) for rows, metric in pairs for after in rows[1:]]


@pytest.mark.parametrize("seeds", [3, 8])
def test_with_no_true_effect_at_most_5_per_cent_of_studies_decide_anything(seeds):
    random = np.random.default_rng(seeds)
    studies = [ten_effects(random, seeds, 0) for _ in range(1000)]

    def deciding(studies):
        return sum(any(each.verdict in ("holds", "fails") for each in study) for study in studies)

    assert stats.binomtest(deciding(holm(study, 10) for study in studies), 1000, 0.05, "greater").pvalue > 0.05
    assert deciding(studies) > 250


@pytest.mark.parametrize("seeds", [3, 8])
def test_the_intervals_cover_the_truth(seeds):
    random = np.random.default_rng(seeds)
    covered = np.array([[e.low <= -0.1 <= e.high for e in ten_effects(random, seeds, -0.1)] for _ in range(500)])
    assert [covered[:, :5].mean(), covered[:, 5:].mean()] == pytest.approx([0.95, 0.95], abs=0.015)


@pytest.mark.parametrize(("mean", "verdict"), [(-2, "holds"), (0, "no effect")])
def test_the_seeds_that_it_asks_for_would_settle_it(mean, verdict):
    def with_seeds(count):
        return in_points(*(mean + 3 * stats.zscore(np.arange(count), ddof=1)))

    needed = with_seeds(3).seeds_needed()
    assert [with_seeds(count).verdict for count in (needed - 1, needed)] == ["undecided", verdict]
    assert with_seeds(needed).seeds_needed() is None
    assert with_seeds(3).projected(needed).high == pytest.approx(with_seeds(needed).high)


@pytest.mark.parametrize(
    ("ends", "percent", "text"),
    [
        ((1e-5, 5e-5), False, "+3.0e−05 [+1.0e−05, +5.0e−05]"),
        ((-0.0203, -0.0003), True, "−1.03 [−2.03, −0.03]"),
        ((-0.0203, 0.0003), True, "−1.0 [−2.0, 0.0]"),
    ],
)
def test_an_interval_that_excludes_zero_is_never_printed_as_zero(ends, percent, text):
    assert as_change(Interval(np.mean(ends), *ends, 3), percent) == text
