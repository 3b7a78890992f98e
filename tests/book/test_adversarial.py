"""The chapter on attacks: its own code against independent answers, and its prose against the records."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from helpers import analysis, measure
from helpers.analysis.effects import MARGINS
from helpers.common.draws import seeded, seeding_torch
from helpers.theory import attack, linear
from tests.book import pages
from tests.book.pages import size

PAGE = "notebooks/adversarial.ipynb"
PGD, WORST, DISTANCE = "linf/pgd_error", "linf/worst_error", "linf/median_distance"
states = functools.partial(pages.states, PAGE)


@pytest.fixture(scope="module")
def chapter():
    return pages.definitions(PAGE)


@functools.cache
def runs(dataset="cifar10-subset", method="erm"):
    return pages.part(dataset).query("augmentation == @method")


def smoothed(metric, *which, by=0.1):
    return analysis.compare(runs(*which), metric, label_smoothing=(0, by))


def between(effect):
    return f"between {100 * effect.low:+.1f} and {100 * effect.high:+.1f} %".replace("-", "−")


def test_the_pages_pgd_reaches_the_worst_corner_of_a_linear_model(chapter):
    with seeding_torch("corner"):
        network = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
    images, labels = torch.rand(20, 1, 4, 4, generator=seeded("images")), torch.arange(20) % 2
    uphill = (network[1].weight[1 - labels] - network[1].weight[labels]).sign().view_as(images)
    found = chapter.pgd(network, images, labels, 0.1, steps=8)
    torch.testing.assert_close(found, (images + 0.1 * uphill).clamp(0, 1))


def test_the_pages_pgd_is_the_packages(chapter):
    with seeding_torch("curved"):
        network = nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 3))
    images, labels = torch.rand(20, 1, 4, 4, generator=seeded("images")), torch.arange(20) % 3
    expected = measure.pgd(network, images, labels, radius=0.2)
    torch.testing.assert_close(chapter.pgd(network, images, labels, 0.2), expected)


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.4])
def test_the_attacked_classifiers_are_those_of_scikit_learn(chapter, epsilon):
    inputs, labels = (each.numpy() for each in chapter.sample("train", 300))
    targets = (1 - epsilon) * np.eye(5)[labels] + epsilon / 5
    peer = LogisticRegression(C=1 / (300 * 1e-4), fit_intercept=False, tol=1e-10, max_iter=5000)
    peer.fit(inputs.repeat(5, 0), np.tile(np.arange(5), 300), targets.ravel())
    assert chapter.trained(epsilon).numpy() == pytest.approx(peer.coef_, abs=0.005)


def test_smoothing_lowers_the_loss_by_scale_and_the_error_only_on_a_small_sample(chapter):
    by_means = torch.eye(5, 10).double()
    thetas = [by_means, *(linear.fit(*chapter.sample("train", 30_000), epsilon) for epsilon in (0, 0.1))]
    for eta in (1.2, 2.4):
        hard, smooth, tempered = chapter.outcomes(0.1, eta)
        assert hard[0] - tempered[0] > 0.85 * (hard[0] - smooth[0]) > 0
        assert hard[1] == tempered[1] > smooth[1] + 2
        assert np.ptp([attack.loss_and_error(each, *chapter.sample("test", 2000), eta)[1] for each in thetas]) < 0.01


def test_the_gain_under_pgd_is_mostly_masking():
    gain, real = smoothed(PGD), smoothed(WORST)
    assert gain.verdict == "holds" and real.verdict == "untestable"
    assert (gain.changes - real.changes).max() < gain.effect / 2
    states(f"{100 * gain.before:.1f} to {100 * gain.after:.1f} %", f"back to {100 * real.after:.1f} %", size(gain))


def test_more_smoothing_misleads_pgd_more():
    by_pgd, at_worst = (
        100 * analysis.values(runs("cifar10-sweep"), each).groupby("label_smoothing").value.mean()
        for each in (PGD, WORST)
    )
    assert by_pgd.is_monotonic_decreasing and at_worst.min() > 99
    states(f"0 to {by_pgd.index[-1]:g}", f"{by_pgd[0]:.1f} to {by_pgd.iloc[-1]:.1f} %", f"{at_worst.min():.1f} %")


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_a_temperature_explains_part_of_the_fall_in_the_loss(chapter, norm):
    found = [effect for _, effect in chapter.by_temperature(runs(), 0.1)]
    whole, alone, rest = found[:3] if norm == "linf" else found[3:]
    means = runs().groupby(["metric", "label_smoothing"]).value.mean()
    hard, smooth = means[f"{norm}/pgd_loss"]
    tempered = means[f"control/{norm}/pgd_loss", 0.1]
    sides = [(each.before, each.after) for each in (whole, alone, rest)]
    assert np.allclose(sides, [(hard, smooth), (hard, tempered), (tempered, smooth)])
    assert whole.verdict == alone.verdict == rest.verdict == "holds"
    states(size(whole), size(alone), size(rest))


def test_the_clean_error_barely_moves_and_mostly_rises_in_the_paper():
    ours = smoothed("clean_error")
    printed = analysis.compare_each(
        analysis.paper_records().query("note == 'Table 8'"), "clean_error", label_smoothing=0
    )
    raised = (printed.effect > 0).sum()
    assert ours.verdict == "no effect" and raised > len(printed) / 2
    states(size(ours), f"{raised} of {len(printed)}", f"{100 * ours.before:.0f} %")


def test_the_paper_gains_more_under_pgd():
    table = analysis.paper_records().query("note == 'Table 5' and dataset == 'cifar10'")
    printed = analysis.compare_each(table, PGD, label_smoothing=0)
    assert printed.effect.max() < smoothed(PGD).low
    states(f"{100 * printed.after.min():.0f} to {100 * printed.after.max():.0f} %")
    second = [smoothed(PGD, "cifar10-attacked", method) for method in ("erm", "augmix")]
    assert printed.effect.max() < min(each.low for each in second)
    states(*map(size, second), f"{-100 * printed.effect.max():.0f} to {-100 * printed.effect.min():.0f} points")


@pytest.mark.parametrize(("method", "norm"), [("erm", "l2"), ("fgsm", "linf")])
def test_below_the_ceiling_less_than_half_of_the_gain_survives(method, norm):
    gain, real = (smoothed(f"{norm}/{search}_error", "cifar10-subset", method) for search in ("pgd", "worst"))
    assert gain.verdict == real.verdict == "holds" and real.low > gain.effect / 2
    states(f"by {size(gain)}", f"by {size(real)}")


def test_the_boundary_moves_little():
    plain, fgsm = smoothed(DISTANCE), smoothed(DISTANCE, "cifar10-subset", "fgsm")
    assert (plain.verdict, fgsm.verdict) == ("no effect", "undecided") and plain.high > 0.9 * MARGINS["%"]
    states(between(plain), between(fgsm))


def test_pgd_starts_on_a_plateau(chapter):
    found = chapter.margins(runs())
    along, across = (found.loc[line].median().to_numpy() for line in ("pgd", "nearest"))
    assert across[-1] < 0 < along[0] / 2 < along[-1]
    states(f"On {len(found.loc['pgd'])}", f"of {along[0]:.1f}", f"by {along[-1]:.1f}", f"by {-across[-1]:.1f}")


def test_the_twins_images_fool_a_smoothed_network_less_often_than_its_own():
    assert analysis.compare(runs(), (PGD, "transfer/linf/error"), label_smoothing=0.1).high < 0


def test_the_gain_shrinks_as_the_attack_gets_stronger():
    usual, longer = (smoothed(f"linf/steps/{count}/pgd_error", "cifar10-sweep") for count in (7, 50))
    assert usual.high < longer.low < 0
    states(f"{size(usual)} after 7", f"{size(longer)} after 50")


def test_pgds_gain_grows_with_the_radius_and_the_worst_case_does_not_follow(chapter):
    found = dict(chapter.by_radius(runs("cifar10-sweep"), 0.1))
    gains, left = ([found[f"{radius}/255, {name}"] for radius in (2, 4, 8)] for name in ("PGD", "worst case"))
    assert gains[1].high < gains[0].low and gains[0].high < 0 and gains[0].before < 0.9
    assert all(each.effect > gains[0].effect / 2 for each in left) and min(left[2].before, left[2].after) > 0.995
    states(f"from {size(gains[0])}", f"to {size(gains[1])}", left[0].change, left[1].change)


def test_far_below_the_ceiling_neither_attack_shows_a_gain():
    pgd, worst = (smoothed(f"linf/radius/0.00392157/{name}_error", "cifar10-sweep") for name in ("pgd", "worst"))
    assert pgd.high > 0 and worst.high > 0 and worst.before < 0.7
    states(worst.change, f"{100 * smoothed('linf/radius/0.0156863/worst_error', 'cifar10-sweep').before:.1f} % with")


@pytest.mark.parametrize("method", ["erm", "augmix"])
def test_in_the_second_study_the_worst_case_and_the_distance_show_no_gain(method):
    worst, distance = (
        smoothed(f"linf/{name}", "cifar10-attacked", method) for name in ("worst_error", "right_distance")
    )
    assert min(worst.before, worst.after) > 0.99 and distance.low < 0 < distance.high
    states(distance.change, f"and {distance.seeds} seeds")
    states(f"{100 * smoothed('clean_error', 'cifar10-attacked').before:.0f} % in the second")


def test_in_the_second_study_the_worst_case_takes_most_of_pgds_gain(chapter):
    found = dict(chapter.by_radius(runs("cifar10-attacked"), 0.1))
    for radius in (2, 4):
        gain, left = (found[f"{radius}/255, {name}"] for name in ("PGD", "worst case"))
        assert gain.effect < 0 and left.effect > gain.effect / 2
        states(gain.change, left.change, size(gain))
    assert left.low > gain.high / 2 and left.high > 0
    least = smoothed("linf/radius/0.00392157/pgd_error", "cifar10-attacked")
    assert least.effect > 0
    states(least.change)
    states(f"leaves {size(found['2/255, worst case'])}", f"worst case of {100 * left.before:.0f} %")


def test_pgd_fools_nearly_every_image_of_the_harder_data():
    found = [smoothed(PGD, name) for name in ("cifar100-subset", "tinyimagenet-subset")]
    states(f"{100 * min(min(each.before, each.after) for each in found):.1f} %")


def test_a_readers_figures_take_every_cell_and_a_method_that_has_twins(chapter):
    hard_erm = runs().query("label_smoothing == 0")
    cell = pd.concat([hard_erm, runs("cifar10-subset", "cutout")]).query("metric == @PGD")
    yours = pd.concat([cell.assign(weight_decay=decay) for decay in (0.001, 0.01)])
    found = [each for _, each, _ in chapter.twins(analysis.together(yours=yours, recorded=runs()), PGD)]
    assert [each[["whose", "augmentation"]].drop_duplicates().to_numpy().tolist() for each in found] == [
        [["yours", "cutout"]],
        [["yours", "cutout"]],
        [["recorded", "erm"]],
    ]
