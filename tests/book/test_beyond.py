import copy

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch.nn import functional as F

from helpers import analysis, measure, study
from helpers.analysis.effects import MARGINS
from helpers.analysis.numbers import number
from helpers.augment.simple import default_radius
from helpers.common.draws import in_ball, seeded
from helpers.measure.translation import RADII
from helpers.study import profile
from tests.book import pages

PAGE = "notebooks/beyond.ipynb"
chapter = pages.definitions(PAGE)


@pytest.fixture(scope="module")
def subset():
    return study.recorded().query("dataset == 'cifar10-subset'")


@pytest.fixture(scope="module")
def stronger():
    return study.recorded().query("dataset == 'cifar10'")


def change(rows, metric, first, second):
    return analysis.compare(rows, metric, augmentation=(first, second))


def means(rows, metric, smoothing=0):
    runs = analysis.values(rows, metric)
    return runs[runs.label_smoothing == smoothing].groupby("augmentation").value.mean()


@pytest.mark.parametrize("part", ["subset", "stronger"])
def test_sam_is_flatter_than_augmix_and_errs_more(part, request):
    rows = request.getfixturevalue(part)
    flatness = {name: change(rows, name, "augmix", "sam") for name in chapter.PAPERS}
    error = change(rows, "corruption_error", "augmix", "sam")
    assert (flatness["trace"].verdict, error.verdict) == ("holds", "fails")
    assert all(each.effect < 0 for each in flatness.values())
    words = "below AugMix's" if part == "subset" else "less curvature"
    pages.states(PAGE, f"{pages.size(flatness['trace'])} {words}", f"by {pages.size(error)}")


def test_the_networks_fit_as_the_chapter_says(subset, stronger):
    fit = means(subset, "train_loss")
    assert f"{fit.sam:.2f}" == f"{fit.augmix:.2f}"
    pages.states(PAGE, f"{fit.erm:.2f} for ERM and {fit.augmix:.2f} for AugMix", f"SAM's is {fit.sam:.2f}")
    error = 100 * means(stronger, "clean_error").erm
    pages.states(PAGE, f"{error:.0f} % error", f"{stronger.seed.nunique()} seeds")


def test_no_correlation_with_error_is_clear_given_the_fit(subset):
    plain = analysis.correlate(subset, "trace", "corruption_error")
    found = [analysis.correlate(subset, "trace", "corruption_error", fit) for fit in ("train_loss", "train_error")]
    assert all(each.low < 0 < each.high for each in found)
    assert analysis.correlate(subset, "train_error", "trace").low > 0
    assert analysis.correlate(subset, "train_error", "corruption_error").high < 0
    figures = [number(each.mean, sign="+", decimals=2) for each in (plain, *found)]
    pages.states(PAGE, *figures, f"has {subset.groupby(['augmentation', 'label_smoothing']).ngroups}")


def test_where_all_fit_no_flatness_clearly_goes_with_less_error():
    rows = pages.part("cifar10-decayed")
    rows = rows[rows.metric.isin([*chapter.FLATNESS, "corruption_error", "train_loss", "clean_error"])]
    clean = (
        analysis.correlate(rows, name, "corruption_error", "clean_error") for name in ("pac_bayes", "eps_sharpness")
    )
    pages.states(PAGE, "become " + " and ".join(number(each.mean, sign="+", decimals=2) for each in clean))
    found = {name: analysis.correlate(rows, name, "corruption_error", "train_loss") for name in chapter.FLATNESS}
    quoted = [found[name].mean for name in ("trace", "matched_trace", "pac_bayes", "eps_sharpness")]
    assert all(each.low < 0 < each.high for each in found.values()) and max(quoted[:2]) < 0 < min(quoted[2:])
    rows = rows.query("augmentation != 'nocrop'")
    rest = [analysis.correlate(rows, name, "corruption_error", "train_loss") for name in ("trace", "pac_bayes")]
    assert all(each.low < 0 < each.high for each in rest)
    pages.states(PAGE, *(number(each, sign="+", decimals=2) for each in quoted + [each.mean for each in rest]))


def test_the_papers_own_correlations_decide_nothing():
    printed = analysis.paper_records().query("dataset == 'cifar100'")
    wide = printed.query("label_smoothing == 0").pivot_table("value", "augmentation", "metric")
    for name in chapter.PAPERS:
        pairs = wide[[name, "corruption_error"]].dropna()
        found = analysis.correlate(printed, name, "corruption_error")
        assert len(pairs) == 6 and found.mean == pytest.approx(stats.spearmanr(pairs)[0]) and found.low < 0 < found.high


def test_on_the_subset_ball_noise_helps_against_noise_alone(subset):
    metrics = "noise_corruption_error", "other_corruption_error", "clean_error"
    noise, others, clean = (change(subset, metric, "erm", "ball") for metric in metrics)
    assert (noise.verdict, others.verdict, clean.verdict) == ("holds", "no effect", "fails")
    pages.states(PAGE, pages.size(noise), others.change, pages.size(clean), f"{default_radius(3 * 32 * 32):.1f}")


def test_in_the_stronger_network_ball_noise_helps_most_and_fits_less(stronger):
    metrics = "other_corruption_error", "corruption_error", "trace", "train_loss"
    others, overall, trace, loss = (change(stronger, metric, "erm", "ball") for metric in metrics)
    assert (others.verdict, trace.verdict) == ("holds", "fails") and others.effect < -MARGINS["points"]
    assert means(stronger, "corruption_error").idxmin() == "ball" and round(1 + loss.effect) == 2
    pages.states(PAGE, f"twelve by {pages.size(others)}", pages.size(overall), pages.size(trace))


def test_the_match_holds_only_for_tiny_changes(subset):
    is_close = [means(subset, f"translation/inputs/{radius:g}").erm <= 0.1 for radius in RADII]
    missed = is_close.index(False)
    assert missed and RADII[missed] < 0.1
    pages.states(PAGE, f"= {RADII[missed - 1]:g}", f"not at {RADII[missed]:g}")


def test_the_records_differ_from_other_work_as_the_chapter_says(subset):
    twins, own, worst = (
        100 * means(subset, name, 0.1).erm for name in ("transfer/linf/error", "linf/pgd_error", "linf/worst_error")
    )
    assert twins < own < worst
    pages.states(PAGE, f"only {pages.size(change(subset, 'trace', 'erm', 'sam'))} below")
    pages.states(PAGE, f"{twins:.0f} %", f"{own:.0f} %")


@pytest.fixture(scope="module")
def on_balls():
    return dict(zip(chapter.CASES, chapter.trained(2, chapter.CASES), strict=True))


@pytest.mark.parametrize(("layers", "gamma"), [(0, 0), (1, 0), (2, 0), (4, 0), (2, 1), (2, 4)])
def test_another_optimiser_finds_little_left_to_gain_on_the_wines(layers, gamma, on_balls):
    model = copy.deepcopy(on_balls[gamma, 0]) if layers == 2 else chapter.trained(layers, [(gamma, 0)])[0]
    inputs, labels, *_ = chapter.wines(0)
    copies = 200 if gamma else 1
    noisy = inputs.repeat(copies, 1) + in_ball(inputs.repeat(copies, 1), gamma, seeded("fresh"))

    def loss():
        model.zero_grad()
        value = (F.cross_entropy(model(inputs), labels) + F.cross_entropy(model(noisy), labels.repeat(copies))) / 2
        value = value + chapter.DECAY / 2 * sum(each.square().sum() for each in model.parameters())
        value.backward()
        return value.detach()

    before = loss()
    torch.optim.LBFGS(model.parameters(), max_iter=50, line_search_fn="strong_wolfe").step(loss)
    assert loss() > 0.97 * before


def test_on_the_wines_the_largest_balls_are_sharper_and_cope_best_with_noise(on_balls):
    rows = pd.concat(chapter.measured(model, *case) for case, model in on_balls.items())
    metrics = "lambda_max", "adaptive_sharpness", "corruption_error"
    assert [change(rows, metric, "erm", "ball@4").verdict for metric in metrics] == ["fails", "fails", "holds"]
    assert means(rows, "corruption_error").idxmin() == "ball@4"


def test_every_network_is_right_on_its_wines_but_the_largest_balls_leave_a_higher_loss(on_balls):
    fits = {
        (gamma, seed): measure.evaluate(model, *chapter.wines(seed)[:2]) for (gamma, seed), model in on_balls.items()
    }
    assert not any(each.error for each in fits.values())
    assert all(fits[4, seed].loss > fits[0, seed].loss for _, seed in fits)


def test_the_slider_of_the_default_book_has_even_stops(monkeypatch):
    monkeypatch.setitem(chapter.through_depth.__globals__, "DEPTHS", {})  # the stops need no network
    (settings,) = profile.load("quick")
    radius, _ = chapter.through_depth(settings.gamma, settings.slider_stops).sliders
    assert radius.start == settings.gamma and np.ptp(np.diff(radius.stops)) < 1e-9


def test_sam_gains_as_much_on_clean_images_and_is_sharper_once_scale_is_out():
    rows = pages.part("cifar10-causes")
    metrics = "corruption_error", "clean_error", "trace", "adaptive_trace", "matched_trace"
    corrupted, clean, trace, adaptive, matched = found = [change(rows, name, "erm", "sam@0.2") for name in metrics]
    assert max(corrupted.high, clean.high, trace.high) < 0 < min(adaptive.low, matched.effect)
    assert stats.ttest_rel(corrupted.changes, clean.changes, alternative="less").pvalue > 0.1
    uphill = change(rows, "normalised/eps_sharpness", "erm", "sam@0.2")
    assert uphill.high < 0
    pages.states(PAGE, uphill.change)
    augmix = change(pages.part("cifar10-decayed"), "corruption_error", "erm", "augmix")
    assert augmix.high < corrupted.effect and (change(rows, "trace", "nocrop", "erm").changes < trace.changes).all()
    pages.states(PAGE, *(each.change for each in found), *map(pages.size, (trace, corrupted, augmix)))
    pages.states(PAGE, f"{1 + change(rows, 'train_loss', 'erm', 'sam@0.2').effect:.1f} times")


BALLS = {radius: f"ball@{radius}+nocrop" for radius in (1.5, 3, 6)}


def test_a_wider_ball_lowers_the_adaptive_trace_and_neither_the_trace_nor_the_error():
    rows = pages.part("cifar10-causes")
    traces, adaptive = (
        [change(rows, name, "nocrop", ball) for ball in BALLS.values()] for name in ("trace", "adaptive_trace")
    )
    plain, scaled = (change(rows, name, BALLS[1.5], BALLS[6]) for name in ("trace", "adaptive_trace"))
    ball, crops = (change(rows, "corruption_error", "nocrop", method) for method in (BALLS[6], "erm"))
    assert change(rows, "adaptive_trace", BALLS[3], BALLS[6]).effect < scaled.effect / 2
    assert scaled.high < 0 < min(each.high for each in (plain, ball, *adaptive))
    pages.states(PAGE, "{:.0f}, {:.0f} and {:.0f} % below".format(*(-100 * each.effect for each in traces)))
    pages.states(PAGE, *(each.change for each in (traces[-1], plain, scaled, ball, crops)))
    sharpness = change(rows, "adaptive_sharpness", "nocrop", BALLS[6])
    assert max(sharpness.high, traces[-1].high) < 0
    pages.states(PAGE, sharpness.change)


def test_the_balls_hold_errors_that_no_draw_finds():
    runs = pages.part("cifar10-causes").pivot_table("value", ["augmentation", "seed"], "metric")
    for radius, ball in BALLS.items():
        own = runs.loc[ball]
        assert (own["balls/median_distance"] < radius).all() and not own[f"balls/{radius}/error"].any()
    assert runs.loc["nocrop", "balls/3/error"].max() < 0.001
    distances = runs["balls/median_distance"].groupby("augmentation").mean()
    pages.states(PAGE, "{:.2f}, {:.2f} and {:.2f}, against {:.2f}".format(*distances[[*BALLS.values(), "nocrop"]]))
