import math

import numpy as np
import pytest
import torch
from scipy import optimize
from torch.nn import functional as F

from helpers import analysis, study
from tests.book import pages

PAGE = "notebooks/flatness.ipynb"
chapter = pages.definitions(PAGE)
FIVE = chapter.FIVE
HARDER = ("cifar100-subset", "tinyimagenet-subset")
FOLDED = chapter.POINTS * (1 - 2 * chapter.CLASSES[:, None])  # both classes on the positive side


def part(name):
    rows = study.recorded()
    return rows[(rows.dataset == name) & rows.augmentation.isin({"erm", "cutout@8", *FIVE})]  # CIFAR-100's CutOut


@pytest.fixture(scope="module")
def subset():
    return part("cifar10-subset")


def hard_label_runs(rows, metric):
    return analysis.values(rows, metric).query("label_smoothing == 0")


def means(rows, metric):
    return hard_label_runs(rows, metric).groupby("augmentation").value.mean()


def over_the_five(rows):
    return {name: analysis.compare(rows, name, augmentation=("erm", FIVE)) for name in chapter.SIX}


def decided(effects):
    return {name: each.verdict for name, each in effects.items() if each.verdict in ("holds", "fails")}


def interval(effect):
    return f"[{100 * effect.low:+.1f}, {100 * effect.high:+.1f}]"


@pytest.mark.parametrize("epsilon", [0, 0.05, 0.2])
@pytest.mark.parametrize("gamma", [0, 0.2, 0.75, chapter.LARGEST_BALL])
def test_the_trained_boundary_is_the_optimum_and_has_a_wide_margin(gamma, epsilon):
    points = FOLDED.numpy()

    def loss(w):
        margins = points @ w - gamma * np.linalg.norm(w)
        return (np.logaddexp(0, -margins) + epsilon / 2 * margins).mean() + 1e-4 / 4 * w @ w

    start = optimize.brute(loss, [(-20, 20)] * 2, Ns=21, finish=None)
    searched = optimize.minimize(loss, start + 0.1, method="Nelder-Mead", tol=1e-10).x
    first, second = chapter.trained(gamma, epsilon).numpy()
    assert first - second == pytest.approx(searched, abs=0.01)
    assert (points @ searched).min() / np.linalg.norm(searched) > 1.4


@pytest.mark.parametrize("gamma", [0, 0.5, chapter.LARGEST_BALL])
def test_the_sharpest_boundary_is_the_worst_of_all_that_clear_the_balls(gamma):
    angles = torch.linspace(0, 2 * math.pi, 100_000).double()
    margins = torch.stack([angles.cos(), angles.sin()], 1) @ FOLDED.T
    least = float((margins / FOLDED.norm(dim=1))[margins.amin(1) >= gamma].min())
    assert chapter.relative_radius(chapter.sharpest(gamma)) == pytest.approx(least, abs=1e-3)
    assert least >= gamma / chapter.REACH


def test_balls_that_no_line_clears_are_not_drawn_in_silence():
    draw = chapter.boundary_demo(10, 0.1, 2).draw
    largest, beyond = (draw(gamma, 0.1).caption for gamma in (chapter.LARGEST_BALL, 10))
    assert beyond.endswith(largest) and beyond != largest


def test_hutchinson_finds_the_closed_form_of_exercise_2_within_the_error_that_it_states():
    inputs, labels = torch.randn(20, 6), torch.arange(20) % 3
    theta = torch.randn(3, 6, requires_grad=True)
    p = (inputs @ theta.T).softmax(1).detach()
    exact = ((1 - p.square().sum(1)) * inputs.square().sum(1)).mean().item()

    def loss(theta):
        return F.cross_entropy(inputs @ theta.T, labels)

    trace, error = chapter.hutchinson(loss(theta), [theta], 1000)
    off_diagonal = torch.autograd.functional.hessian(loss, theta).reshape(18, 18).fill_diagonal_(0)
    assert error == pytest.approx(math.sqrt(2 * off_diagonal.square().sum() / 1000), rel=0.15)
    assert trace == pytest.approx(exact, abs=4 * error)


def test_augmented_networks_fit_less_and_have_a_higher_trace(subset):
    for metric in ("trace", "train_loss"):
        assert set(analysis.compare_each(subset, metric, augmentation="erm").verdict) == {"fails"}
    ours = analysis.compare(subset, "trace", augmentation=("erm", "augmix"))
    theirs = analysis.compare(analysis.paper_records(), "trace", augmentation=("erm", "augmix"), dataset="cifar100")
    assert theirs.effect < 0
    pages.states(PAGE, f"{pages.size(ours)} {interval(ours)}", pages.size(theirs))


def test_the_trace_follows_the_fit(subset):
    explained = np.corrcoef(np.log([means(subset, "train_loss"), means(subset, "trace")]))[0, 1] ** 2
    errors = hard_label_runs(subset, "train_error")
    four = errors[errors.augmentation.isin(FIVE - {"augmix"})].value
    assert four.min() > 0.02 > means(subset, "train_error")["erm"]
    pages.states(PAGE, f"{100 * explained:.0f} %", f"{len(four)} hard-label")


def test_the_other_measures(subset):
    effects = over_the_five(subset)
    assert decided(effects) == dict.fromkeys(("trace", "lambda_max", "pac_bayes"), "fails")
    pages.states(PAGE, *(pages.size(effects[name]) for name in decided(effects)))


def test_the_stronger_network():
    rows = part("cifar10")
    effects = over_the_five(rows)
    assert decided(effects) == {"lpf": "holds"} and effects["trace"].verdict == "undecided"
    assert means(rows, "lpf").min() > math.log(10)
    pages.states(PAGE, effects["trace"].change)


def test_harder_data():
    parts = list(map(part, HARDER))
    augmented = [
        analysis.compare(rows, "trace", augmentation=("erm", {*rows.augmentation} - {"erm"})) for rows in parts
    ]
    smoothed = [analysis.compare(rows, "trace", label_smoothing=(0, 0.1)) for rows in parts]
    assert all(each.low > 0 for each in augmented + smoothed)
    assert all(0.75 < each.effect < 1.25 for each in smoothed)
    assert not any((rows.metric == "matched/trace").any() for rows in parts)
    wrong = max(means(rows, "train_error").max() for rows in parts)
    pages.states(PAGE, *(" and ".join(map(pages.size, pair)) for pair in (augmented, smoothed)), f"{100 * wrong:.0f} %")


def test_the_rise_from_each_centre_to_its_rim(subset):
    def rises(plane):
        def loss(down, across):
            rows = subset[subset.metric == f"surface/{plane}/{down}/{across}"]
            return rows.set_index("augmentation").value

        rim = [loss(down, across) for down in range(9) for across in range(9) if {down, across} & {0, 8}]
        found = sum(rim) / len(rim) - loss(4, 4)
        return found["erm"], found.drop("erm").min(), found.drop("erm").max()

    erm, least, most = rises("random")
    assert 0 < least < erm < most
    pages.states(PAGE, f"{erm:.2f}", f"{least:.2f} to {most:.2f}")
    erm, least, most = rises("filter")
    assert 0 < least < most < erm
    pages.states(PAGE, f"{erm:.1f}", f"{least:.1f} to {most:.1f}")


def test_smoothing_as_trained_and_at_matched_confidence(subset):
    planned = analysis.compare(subset, "trace", label_smoothing=(0, 0.1))
    erm, *five = (
        analysis.compare(subset, ("matched/trace", "trace"), label_smoothing=0.1, augmentation=method)
        for method in ("erm", *FIVE)
    )
    assert planned.verdict == "no effect" and erm.low > 0
    assert all(each.low > erm.effect for each in five)
    pages.states(PAGE, planned.change, f"{100 * erm.effect:.1f} % {interval(erm)}")


def test_rescaling_moves_five_of_the_six_measures_and_no_logit(subset):
    run = subset[subset.run == subset.run[subset.metric == "rescaled/trace"].item()].set_index("metric").value
    ratios = {name: run[f"rescaled/{name}"] / run[name] for name in chapter.SIX}
    assert run["rescaled/logit_change"] < 1e-4
    assert ratios.pop("adaptive_sharpness") == pytest.approx(1, abs=0.01) and min(ratios.values()) > 2
    assert not subset.metric.isin(["weight_norm", "impurity", "adaptive_trace", "matched_trace"]).any()
    pages.states(PAGE, f"by {ratios['trace']:.0f}")
