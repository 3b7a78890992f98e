"""The chapter's demo against independent answers, and its typed numbers against the records."""

import numpy as np
import pytest
import torch
from scipy import optimize

from helpers import analysis, study
from tests.book import pages

PAGE = "notebooks/generalization.ipynb"
FIVE = ["augmix", "pixmix@generated", "randaugment", "randconv", "cutout"]


@pytest.fixture(scope="module")
def chapter():
    return pages.definitions(PAGE)


def recorded(dataset):
    return study.recorded().query("dataset == @dataset and label_smoothing == 0")


def printed(dataset):
    return analysis.paper_records().query("dataset == @dataset and label_smoothing == 0")


def against_erm(rows, method, metric="corruption_error"):
    return analysis.compare(rows, metric, augmentation=("erm", method))


def each(rows, metric="corruption_error"):
    return analysis.compare_each(rows, metric, augmentation="erm").set_index("augmentation")


def of_the_five(rows):
    return against_erm(rows, set(rows.augmentation) - {"erm", "sam", "ball", "fgsm"})


def error_of_erm(rows, metric):
    return analysis.values(rows, metric).query("augmentation == 'erm'").value.mean()


@pytest.mark.parametrize("gamma", [0.2, 2.0])
def test_the_classifier_of_the_gaussians_is_the_optimum(chapter, gamma):
    inputs, labels = chapter.gaussians()
    points = (inputs * (1 - 2 * labels[:, None])).numpy()

    def loss(w):
        return np.logaddexp(0, gamma * np.linalg.norm(w) - points @ w).mean() + 1e-4 / 4 * w @ w

    expected = optimize.minimize(loss, [1, 1], method="Nelder-Mead", tol=1e-10).x
    theta = chapter.trained(gamma)
    assert (theta[0] - theta[1]).numpy() == pytest.approx(expected, abs=0.01)


def test_the_target_error_is_that_of_a_large_sample(chapter):
    theta = torch.tensor([[2.0, 1.0], [-1.0, -1.0]])
    labels = torch.arange(200_000) % 2
    inputs = torch.randn(len(labels), 2)
    inputs[:, 0] += chapter.SEPARATION * (1 - 2 * labels) + 2
    counted = ((inputs @ theta.T).argmax(1) != labels).double().mean()
    assert chapter.target_error(theta, 2) == pytest.approx(float(counted), abs=0.003)


def test_the_bound_bears_a_shift_of_about_one_deviation(chapter):
    def best(shift):
        return min(sum(chapter.terms(gamma, shift)["corrected"]) for gamma in (0.5, 0.8, 1.1, 1.4))

    assert best(1) < 0.5 < best(1.25) and chapter.target_error(chapter.trained(1.1), 1.25) < 0.03


def test_four_of_five_lower_the_corruption_error_and_pixmix_most():
    subset = recorded("cifar10-subset")
    augmix, found, theirs = against_erm(subset, "augmix"), each(subset), each(printed("cifar10"))
    assert augmix.verdict == "holds" and augmix.p_value < 0.05 / 10  # whatever the other nine questions give
    assert list(found.verdict[FIVE]) == [*["holds"] * 4, "no effect"]
    assert (found.effect.idxmin(), theirs.effect.idxmin()) == ("pixmix@generated", "pixmix")
    effects = augmix, against_erm(subset, "pixmix@generated"), against_erm(printed("cifar10"), "augmix")
    pages.states(PAGE, *map(pages.size, effects), f"{subset.train_images.max():,}")


def test_the_gains_differ_by_corruption():
    rows = recorded("cifar10-subset").query("metric.str.startswith('corruption_error/')")
    errors = rows.groupby([rows.metric.str.split("/").str[1], "augmentation"]).value.mean().unstack()
    changes = errors.sub(errors.erm, axis=0)
    for method in ("pixmix@generated", "randconv"):
        assert set(changes[method].nsmallest(2).index) == {"contrast", "fog"}
    assert (changes.randconv[["gaussian_noise", "shot_noise", "impulse_noise"]] > 0.05).all()


def test_the_gain_carries_over_to_a_stronger_network():
    stronger = recorded("cifar10")
    five, ball = of_the_five(stronger), against_erm(stronger, "ball")
    assert five.verdict == ball.verdict == "holds" and each(stronger).effect.idxmin() == "ball"
    pages.states(PAGE, pages.size(five), pages.size(ball))


@pytest.mark.parametrize("dataset", ["cifar100", "tinyimagenet"])
def test_the_gain_is_small_on_harder_data(dataset):
    rows = recorded(f"{dataset}-subset")
    ours, theirs = of_the_five(rows), of_the_five(printed(dataset))
    assert theirs.effect / 2 < ours.low and ours.effect < 0
    amounts = (pages.size(effect).removesuffix(" points") for effect in (ours, theirs))
    pages.states(PAGE, *amounts, f"{100 * error_of_erm(rows, 'clean_error'):.0f} %", f"{rows.train_images.max():,}")


def test_under_gaussian_noise_ball_noise_helps_and_the_five_go_both_ways():
    subset, metric = recorded("cifar10-subset"), "corruption_error/gaussian_noise/5"
    ball, randconv = (against_erm(subset, method, metric) for method in ("ball", "randconv"))
    assert (ball.verdict, randconv.verdict) == ("holds", "fails") and "holds" in set(each(subset, metric).verdict[FIVE])
    pages.states(PAGE, pages.size(ball), pages.size(randconv))


def test_no_method_clearly_helps_on_unseen_domains():
    ours, theirs = each(recorded("pacs"), "domain_error"), each(printed("pacs"), "domain_error")
    assert list(ours.verdict) == ["undecided"] * 5 and set(ours.seeds) == {3} and (theirs.effect < 0).all()
    gains = -100 * theirs.effect
    accuracies = [100 - 100 * error_of_erm(rows("pacs"), "domain_error") for rows in (recorded, printed)]
    assert 70 < accuracies[0] < 72
    span = f"{gains.min():.1f} to {gains.max():.1f} points"
    pages.states(PAGE, ours.change["augmix"], span, *(f"{accuracy:.1f} %" for accuracy in accuracies))


def test_coverage_does_not_decide_the_gain():
    subset = recorded("cifar10-subset")
    rho = analysis.correlate(subset[subset.augmentation.isin(FIVE)], "coverage", "corruption_error")
    covered = analysis.values(subset, "coverage").query("augmentation == 'ball'").value.mean()
    ball = against_erm(subset, "ball")
    assert (rho.verdict, ball.verdict) == ("undecided", "no effect") and covered > 0.99
    ends = (f"{number:+.2f}".replace("-", "−") for number in (rho.mean, rho.low, rho.high))
    pages.states(PAGE, *ends, f"{covered:.2f}", ball.change)


def test_part_of_the_gain_is_there_on_clean_images():
    subset = recorded("cifar10-subset")
    corrupted, clean = (against_erm(subset, "randaugment", metric) for metric in ("corruption_error", "clean_error"))
    assert corrupted.verdict == clean.verdict == "holds"
    pages.states(PAGE, pages.size(corrupted), pages.size(clean), f"{100 * clean.before:.0f} %")


def test_the_gain_holds_where_the_networks_fit():
    rows = recorded("cifar10-decayed")
    augmix, crops = (
        against_erm(rows, "augmix"),
        analysis.compare(rows, "corruption_error", augmentation=("nocrop", "erm")),
    )
    clean = analysis.compare(rows, "clean_error", augmentation=("nocrop", "erm"))
    assert max(augmix.high, crops.high) < 0 and clean.effect < crops.effect
    undamaged = against_erm(rows, "augmix", "clean_error")
    assert undamaged.effect > augmix.effect / 2
    pages.states(PAGE, f"their {pages.size(clean)}", f"gains {pages.size(undamaged)}")
    pages.states(PAGE, f"by {pages.size(augmix)}", f"worth {pages.size(crops)}", f"over {augmix.seeds} seeds")
    pages.states(PAGE, f"{pages.size(against_erm(rows, 'augmix', 'trace'))} *higher*")


def test_on_cifar_100_the_gain_comes_with_a_lower_trace_until_scale_is_out():
    error, trace, adaptive = (
        against_erm(recorded("cifar100-decayed"), "augmix", name)
        for name in ("corruption_error", "trace", "adaptive_trace")
    )
    assert max(error.high, trace.high) < 0 < adaptive.high
    pages.states(PAGE, f"gains {pages.size(error)}", f"{pages.size(trace)} lower")


def test_where_the_networks_fit_the_flattest_method_gains_least():
    errors, traces = (each(recorded("cifar10-decayed"), name).loc[FIVE] for name in ("corruption_error", "trace"))
    best = errors.effect.idxmin()
    assert best == "pixmix@generated" and errors.effect.idxmax() == traces.effect.idxmin() == "cutout"
    assert errors.high[best] < 0 < min(errors.high.cutout, traces.low[best])
    pages.states(PAGE, f"most, {-100 * errors.effect[best]:.1f} points", f"{1 + traces.effect[best]:.1f} times")
    pages.states(PAGE, errors.change.cutout)


def test_against_no_augmentation_the_gain_is_near_the_papers():
    gain = analysis.compare(recorded("cifar10-subset"), "corruption_error", augmentation=("nocrop", "augmix"))
    pages.states(PAGE, f"by {pages.size(gain)} against no", f"our gain is {pages.size(gain)}")
