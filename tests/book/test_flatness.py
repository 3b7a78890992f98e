import itertools
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats
from torch import nn
from torch.nn import functional as F

from helpers import analysis, measure
from helpers.training.loop import Schedule
from tests.book import pages

PAGE = "notebooks/flatness.ipynb"
chapter = pages.definitions(PAGE)
FIVE = {"augmix", "pixmix@generated", "randaugment", "randconv", "cutout"}
HARDER = ("cifar100-subset", "tinyimagenet-subset")
SWEPT = ["trace", "train_loss", "matched_trace", "filter_norm"]
FOLDED = chapter.POINTS * (1 - 2 * chapter.CLASSES[:, None])  # both classes on the positive side


def part(name):
    return pages.part(name).query("augmentation == 'erm' or augmentation in @FIVE")


@pytest.fixture(scope="module")
def subset():
    return part("cifar10-subset")


def hard_label_runs(rows, metric):
    return analysis.values(rows, metric).query("label_smoothing == 0")


def means(rows, metric):
    return hard_label_runs(rows, metric).groupby("augmentation").value.mean()


@pytest.fixture(scope="module")
def decayed():
    return pages.part("cifar10-decayed")


def augmix(rows, metric, baseline="nocrop"):
    return analysis.compare(rows, metric, augmentation=(baseline, "augmix"))


def between(dataset, metric, *pair):
    return analysis.compare(pages.part(dataset), metric, augmentation=pair)


on_cifar100 = partial(between, "cifar100-decayed")
at_the_papers_decay = partial(between, "cifar10-long")


def entry(effect):
    return f"{100 * effect.effect:+.0f}<br>[{100 * effect.low:+.0f}, {100 * effect.high:+.0f}]".replace("-", "−")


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


def test_the_demos_twins_have_other_curvature_and_the_same_probabilities_in_order():
    layers = nn.Conv2d(1, 2, 4, stride=4, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3)
    network, images, labels = nn.Sequential(*layers).double(), torch.rand(30, 1, 8, 8).double(), torch.arange(30) % 3
    network(images)  # so that BatchNorm has statistics to adjust
    short, sure = (chapter.disguised(network.eval(), *factors) for factors in ((0.25, 1), (1, 2)))
    torch.testing.assert_close((short(images), sure(images)), (network(images), 2 * network(images)))

    def in_the_filters(model):
        def loss(filters):
            return F.cross_entropy(torch.func.functional_call(model, {"0.weight": filters}, images), labels)

        return torch.autograd.functional.hessian(loss, model[0].weight).reshape(32, 32).trace()

    assert in_the_filters(short) == pytest.approx(16 * in_the_filters(network))
    first, second, third = (
        measure.flatness(each, images, labels, only=list(chapter.CONTROLS)) for each in (network, short, sure)
    )
    assert second.adaptive_trace == pytest.approx(first.adaptive_trace, rel=1e-3) != third.adaptive_trace
    assert [second.matched_trace, third.matched_trace] == pytest.approx([first.matched_trace] * 2, rel=1e-3)


@pytest.mark.parametrize("method", ["cutout@8", "augmix"])
def test_on_cifar_100_the_fall_has_the_papers_size_against_none_and_not_against_crops(method):
    runs = pages.part("cifar100-decayed").pivot_table("value", ["augmentation", "seed"], "metric")
    ratios = np.log(runs.loc[method, chapter.MEASURED] / runs.loc["nocrop", chapter.MEASURED])
    none, crops = (on_cifar100("trace", baseline, method) for baseline in ("nocrop", "erm"))
    assert (ratios < 0).all(axis=None)
    assert np.expm1(stats.ttest_1samp(ratios.trace, 0).confidence_interval()) == pytest.approx([none.low, none.high])
    printed = means(analysis.paper_records(), "trace")
    theirs = printed[analysis.paper.counterpart(method)] / printed.erm - 1
    assert none.low < theirs < none.high and theirs < crops.low
    pages.states(
        PAGE, none.change, crops.change, f"{-100 * theirs:.0f} %", on_cifar100("trace", "nocrop", "erm").change
    )
    assert all(on_cifar100(name, "cutout@8", "augmix").effect < 0 for name in ("trace", "train_loss"))


def test_against_none_all_five_measures_fall(decayed):
    theirs = augmix(analysis.paper_records().query("dataset == 'cifar100'"), "trace", "erm")
    ours = augmix(decayed, "trace")
    assert all(augmix(decayed, name).high < 0 for name in chapter.MEASURED)
    assert theirs.effect < ours.low < ours.high < 0 and means(decayed, "lpf").min() > math.log(10)
    pages.states(PAGE, ours.change)


def test_crops_alone_give_the_fall(decayed):
    crops = analysis.compare(decayed, "trace", augmentation=("nocrop", "erm"))
    each = analysis.compare_each(decayed.query("augmentation != 'nocrop'"), "trace", augmentation="erm")
    assert crops.high < 0 < augmix(decayed, "trace", "erm").low
    assert each.augmentation[each.effect < 0].tolist() == ["cutout"]
    each = each.set_index("augmentation")
    pixmix = analysis.compare(decayed, "trace", augmentation=("nocrop", "pixmix@generated"))
    assert pixmix.effect > 0
    pages.states(PAGE, pixmix.change)
    assert means(decayed, "train_loss").idxmax() == means(decayed, "trace").idxmax() == "randconv"
    pages.states(PAGE, each.change.cutout, f"{1 + each.effect.randconv:.1f} times")
    pages.states(PAGE, crops.change, augmix(decayed, "trace", "erm").change)


@pytest.mark.parametrize("name", ["pac_bayes", "eps_sharpness", "lpf_fine"])
def test_the_measures_of_a_finite_step_fall_against_crops_but_at_equal_lengths_only_against_none(decayed, name):
    found, left = augmix(decayed, name, "erm"), augmix(decayed, f"normalised/{name}")
    crops = analysis.compare(decayed, f"normalised/{name}", augmentation=("nocrop", "erm"))
    assert max(found.high, left.high, crops.high) < 0
    theirs = augmix(analysis.paper_records().query("dataset == 'cifar100'"), name.removesuffix("_fine"), "erm")
    assert augmix(decayed, name).effect == pytest.approx(theirs.effect, abs=0.1)
    pages.states(PAGE, found.change, left.change)


def test_the_methods_come_in_the_papers_order_and_in_that_of_their_fit(decayed):
    five = decayed.query("augmentation in @FIVE")
    trace = means(five, "trace")
    printed = means(analysis.paper_records(), "trace")[trace.index.map(analysis.paper.counterpart)]
    paper, fit = (stats.spearmanr(trace, other).statistic for other in (printed, means(five, "train_loss")))
    assert paper == pytest.approx(1) and fit > 0.8
    tie = augmix(decayed, "trace", "randaugment")
    assert tie.low < 0 < tie.high
    pages.states(PAGE, f"table is {paper:.1f}", f"loss it is {fit:.1f}")


def test_in_the_first_study_the_sign_is_the_other_and_the_trace_follows_the_fit(subset):
    crops = analysis.compare(pages.part("cifar10-subset"), "trace", augmentation=("nocrop", "erm"))
    more = augmix(subset, "trace", "erm")
    explained = np.corrcoef(np.log([means(subset, "train_loss"), means(subset, "trace")]))[0, 1] ** 2
    assert (
        crops.low > 0
        and more.low > 0
        and set(means(subset, "train_error").loc[lambda e: e > 0.02].index) == FIVE - {"augmix"}
    )
    pages.states(PAGE, f"by {1 + crops.effect:.0f}", f"{pages.size(more)} {interval(more)}", f"{100 * explained:.0f} %")


@pytest.fixture(scope="module")
def sweep():
    """Part F, without `analysis`."""
    return pages.part("cifar10-map").pivot_table("value", ["augmentation", "epochs", "weight_decay", "seed"], "metric")


def multiples(sweep, method):
    """For each cell of the sweep, the geometric mean of the method's values over none's."""
    logs = np.log(sweep.loc[method, SWEPT] / sweep.loc["nocrop", SWEPT])
    return np.exp(logs.groupby(["epochs", "weight_decay"]).mean())


def two_figures(value):
    return f"{value:.0f}" if value >= 10 else f"{value:#.2g}"


def test_on_every_seed_the_sign_turns_with_the_length_of_training(sweep):
    for method in ("cutout", "erm"):
        logs = np.log(sweep.trace[method] / sweep.trace["nocrop"])
        assert logs[100].min() > 0 > logs[800].max()
        loss = multiples(sweep, method).train_loss
        assert loss[100].min() > 1 > loss[800].max()
    for epochs in (100, 800):
        entries = []
        for _, cell in logs[epochs].groupby("weight_decay"):
            figures = np.exp([cell.mean(), *stats.ttest_1samp(cell, 0).confidence_interval()])
            entries.append("{}<br>[{}, {}]".format(*map(two_figures, figures)))
        pages.states(PAGE, f"{epochs} epochs | " + " | ".join(entries))
    pages.states(PAGE, f"each of {len(cell)} seeds")


def test_the_short_runs_have_few_errors_and_unequal_losses(sweep):
    crops = multiples(sweep, "erm")
    for each in (crops.train_loss[100], crops.train_loss[800], crops.matched_trace[100]):
        pages.states(PAGE, f"{two_figures(each.min())} to {two_figures(each.max())} times")
    pages.states(PAGE, f"more than {1000 * sweep.train_error[['nocrop', 'erm']].max():.0f} of its")
    loss = sweep.train_loss.groupby(["augmentation", "epochs", "weight_decay"]).mean()
    assert (loss["cutout", 100] > 3 * loss["erm", 100]).sum() == 2


def test_longer_training_raises_the_baselines_trace_at_the_same_loss(sweep):
    short = sweep.loc["nocrop", 100, 2.5e-3][SWEPT]
    none, crops = (np.exp(np.log(sweep.loc[arm, 800, 2.5e-3][SWEPT] / short).mean()) for arm in ("nocrop", "erm"))
    assert [none.train_loss, crops.train_loss] == pytest.approx([1, 1], abs=0.1)
    assert none.filter_norm < 0.5 and crops.trace > 1
    pages.states(PAGE, f"trace by {none.trace:.1f}", f"crops has {crops.trace:.1f} times")


def test_at_the_middle_decay_the_baselines_trace_depends_on_whether_training_broke_down(sweep):
    none = sweep.loc["nocrop", 800, 5e-4]
    broke = none[[f"training_loss/{step}" for step in range(3000, 12001, 600)]].max(axis=1) > 0.1
    assert none.filter_norm[~broke].max() < none.filter_norm[broke].min() / 2
    pages.states(PAGE, "traces of {:.0f} and {:.0f}".format(*sorted(none.trace[~broke])))
    pages.states(PAGE, "leaves {:.1f} and {:.1f}".format(*sorted(none.trace[broke])))
    assert broke.sum() == 2


def test_at_the_weakest_decay_crops_are_the_sharper_once_scale_is_out(sweep):
    long = multiples(sweep, "erm").loc[800]
    assert long.trace[1e-4] > long.train_loss[1e-4] and (long.filter_norm > 1).all()

    def change(name, decay):
        where = {"augmentation": ("nocrop", "erm"), "epochs": 800, "weight_decay": decay}
        return analysis.compare(pages.part("cifar10-map"), name, **where)

    adaptive, matched, step = (change(name, 1e-4) for name in (*chapter.CONTROLS, "adaptive_sharpness"))
    assert min(adaptive.low, matched.low, step.low) > 0
    assert {change("adaptive_trace", decay).verdict for decay in (5e-4, 2.5e-3)} == {"undecided"}
    pages.states(PAGE, f"{1 + adaptive.effect:.1f} times the adaptive", f"{1 + matched.effect:.1f} times the trace of")
    pages.states(PAGE, f"multiply it by {1 + step.effect:.1f}")


def test_what_cutout_adds_to_crops_depends_on_the_decay(sweep):
    falls = 100 * (1 - multiples(sweep, "cutout") / multiples(sweep, "erm")).loc[800]
    assert (falls.train_loss > falls.trace).all() and falls.trace.idxmin() == 2.5e-3
    pages.states(PAGE, "by {:.0f}, {:.0f} and {:.0f} %".format(*falls.trace))


def test_a_weaker_decay_lowers_the_trace_with_the_loss_and_raises_the_error():
    trace, loss, matched, error, clean = (
        analysis.compare(pages.part("cifar10-map"), name, weight_decay=(2.5e-3, 5e-4), epochs=800)
        for name in ("trace", "train_loss", "matched_trace", "corruption_error", "clean_error")
    )
    assert trace.high < 0 < min(matched.low, error.low) and loss.effect == pytest.approx(trace.effect, abs=0.03)
    crops = analysis.compare(pages.part("cifar10-decayed"), "trace", augmentation=("nocrop", "erm"))
    assert clean.effect > error.effect and trace.high < crops.low
    pages.states(PAGE, trace.change, matched.change, error.change, f"loss falls by {pages.size(loss)}")


def test_the_map_puts_each_cell_at_its_decay_and_its_loss(sweep):
    rows = analysis.together(recorded=pages.part("cifar10-map").query("metric in ['trace', 'train_loss']"))
    found = pd.concat(chapter.against_none(rows, "trace")).query("augmentation == 'erm'").sort_values("decay")
    ratios = multiples(sweep, "erm").reset_index()
    ratios = ratios.assign(decay=15 * ratios.epochs * 0.5 * ratios.weight_decay).sort_values("decay")
    expected = ratios[["decay", "trace", "train_loss"]].to_numpy()
    assert np.c_[found.decay, 1 + found.effect, found.loss] == pytest.approx(expected)
    assert found.series.nunique() == 2
    pages.states(PAGE, f"lower the trace at {found.decay[found.effect < 0].min():.1f}")
    pages.states(PAGE, f"raise it at {found.decay[found.effect > 0].max():.1f}")


@pytest.mark.filterwarnings("error::RuntimeWarning")  # a warning in a cell stops the build
def test_a_map_of_one_point_is_drawn_as_in_the_default_build(decayed):
    rows = decayed.query("metric in ['trace', 'train_loss']")
    rows = analysis.together(yours=rows.assign(epochs=200, train_images=256, weight_decay=0.026))
    panels = chapter.sign_map(rows, "trace", ["cutout"]).panels
    change = analysis.compare(decayed, "trace", augmentation=("nocrop", "cutout")).change
    assert [each.alt.partition(": ")[2] for each in panels] == [change] * 2


def test_the_accumulated_decay_is_the_sum_over_the_schedule(subset, decayed):
    for rows, steps, digits in ((subset, 80 * 62, 1), (decayed, 800 * 15, 0)):
        total = sum(map(Schedule(steps).rate, range(steps))) * rows.weight_decay.iloc[0] / 0.1
        assert chapter.accumulated_decay(rows.iloc[0]) == pytest.approx(total, rel=1e-3)
        pages.states(PAGE, f"{total:.{digits}f} in the")


def tracked(rows, name, method):
    """A row for each step, and a column for each seed."""
    own = rows[rows.metric.str.startswith(f"tracked/{name}/") & (rows.augmentation == method)]
    return own.pivot_table("value", own.metric.str.rpartition("/")[2].astype(int), "seed")


def test_only_the_unaugmented_network_cycles_and_its_filters_end_shortest(decayed):
    lengths = hard_label_runs(decayed, "filter_norm").groupby("augmentation").value.agg(["min", "max"])
    assert lengths["max"].nocrop < lengths["min"].erm < lengths["max"].erm < lengths["min"].augmix
    pages.states(PAGE, f"of {lengths['min'].nocrop:.0f} to {lengths['max'].nocrop:.0f}")
    assert (tracked(decayed, "weight_norm", "nocrop").pct_change().max() > 0.1).all()
    for method, joint in (("erm", "against"), ("augmix", "crops and")):
        norms, traces = (tracked(decayed, name, method) for name in ("weight_norm", "trace"))
        assert (norms.iloc[2:].diff().max() < 0).all() and (traces.median() > 5 * traces.iloc[-1]).all()
        pages.states(PAGE, f"{joint} {lengths['min'][method]:.0f}")


def test_once_scale_is_out_the_fall_is_undecided_and_against_crops_the_rise_is_larger(decayed):
    none, crops = ([augmix(decayed, name, baseline) for name in chapter.TRACES] for baseline in ("nocrop", "erm"))
    assert all(each.low < 0 < each.effect for each in none[1:])
    assert all(0.7 < each.effect < 1.3 and (each.changes > crops[0].changes).all() for each in crops[2:])
    assert none[2].low < none[3].effect < none[2].effect
    pages.states(PAGE, f"on {(none[2].changes > 0).sum()} seeds of {none[2].seeds}")
    alone = [analysis.compare(decayed, name, augmentation=("nocrop", "erm")) for name in chapter.TRACES]
    assert all(each.low < 0 < each.high for each in alone[2:]) and alone[2].low < 0.9 * alone[0].effect
    assert none[2].low > none[0].effect / 2
    pages.states(PAGE, f"a fall of {-100 * none[2].low:.0f} % at most", f"allows {-100 * none[3].low:.0f} %")
    for each in alone + none + crops:
        pages.states(PAGE, entry(each))


def test_on_cifar_100_scale_takes_part_of_the_fall_and_confidence_most_of_the_rest():
    crops, cutout, mixed, added = columns = [
        [on_cifar100(name, *pair) for name in chapter.TRACES]
        for pair in (("nocrop", "erm"), ("nocrop", "cutout@8"), ("nocrop", "augmix"), ("erm", "augmix"))
    ]
    pages.states(PAGE, *(" | ".join(map(entry, row)) for row in zip(*columns, strict=True)))
    for trace, filters, adaptive, matched in (crops, cutout, mixed):
        assert 0 < filters.effect - trace.effect < adaptive.effect - filters.effect
        assert adaptive.high < 0 < matched.high and matched.effect > adaptive.effect / 2
    assert (cutout[3].changes < 0).all() and added[2].low < 0 < min(added[2].high, added[3].low)
    runs = analysis.values(pages.part("cifar100-decayed"), "matched_trace").pivot_table("value", "seed", "augmentation")
    falls = 100 * (1 - runs["cutout@8"] / runs.nocrop)
    pages.states(PAGE, f"of {falls.min():.0f} to {falls.max():.0f} %")
    loss = on_cifar100("train_loss", "nocrop", "cutout@8")
    pages.states(PAGE, f"{pages.size(loss)} lower", f"at most {-100 * cutout[3].low:.0f} %")
    for name, method in itertools.product(chapter.MEASURED, ("erm", "augmix")):
        assert on_cifar100(f"normalised/{name}", "nocrop", method).high < 0
    pages.states(PAGE, *(on_cifar100("adaptive_sharpness", *p).change for p in (("nocrop", "erm"), ("erm", "augmix"))))


def test_the_rise_against_crops_goes_with_the_loss_on_augmented_batches(decayed):
    last = "training_loss/12000"
    loss = means(decayed, last)
    augmented = decayed.query("augmentation != 'nocrop'")
    explained = np.corrcoef(np.log([means(augmented, name) for name in (last, "adaptive_trace")]))[0, 1] ** 2
    rise = augmix(decayed, last, "erm")
    assert rise.low > 0 and 1 + rise.effect == pytest.approx(loss.augmix / loss.erm, rel=0.05) and explained > 0.5
    pages.states(PAGE, f"{loss.augmix / loss.erm:.1f} times the loss", f"explains {100 * explained:.0f} %")
    pages.states(PAGE, f"CutOut's is {loss.cutout / loss.erm:.1f} times")
    pages.states(PAGE, "{erm:.4f} and {augmix:.4f}".format(**means(decayed, "train_loss")))


def test_the_size_of_the_fall_depends_on_when_training_stops(decayed):
    def since(step, name, method):
        return analysis.compare(decayed, (f"tracked/{name}/{step}", f"tracked/{name}/12000"), augmentation=method)

    loss, trace, norm = (since(9600, name, "nocrop") for name in ("train_loss", "trace", "weight_norm"))
    falling = since(10800, "trace", "augmix")
    assert loss.verdict == "no effect" and max(norm.high, falling.high) < 0 < trace.low
    pages.states(PAGE, f"falls by {pages.size(falling)}", f"*rises* by {pages.size(trace)}")
    pages.states(PAGE, f"shrink by {pages.size(norm)}")
    for method, words in (("erm", "still have"), ("augmix", "and AugMix")):
        before = analysis.compare(decayed, "tracked/trace/9600", augmentation=("nocrop", method))
        assert before.low > 0
        pages.states(PAGE, f"{words} {1 + before.effect:.1f} times")


def test_with_filters_at_their_first_length_the_other_measures_fall_against_none_alone(decayed):
    for name, method in itertools.product(set(chapter.MEASURED) - {"trace"}, ("erm", "augmix")):
        assert analysis.compare(decayed, f"normalised/{name}", augmentation=("nocrop", method)).high < 0
    assert all(augmix(decayed, f"normalised/{name}", "erm").high > 0 for name in chapter.MEASURED)


def test_with_all_scale_out_two_methods_are_sharper_than_none_and_crops_are_flatter_at_a_finite_step(decayed):
    for method in ("pixmix@generated", "randconv"):
        assert analysis.compare(decayed, "adaptive_trace", augmentation=("nocrop", method)).low > 0
    crops = analysis.compare(decayed, "adaptive_sharpness", augmentation=("nocrop", "erm"))
    assert crops.high < 0 < augmix(decayed, "adaptive_sharpness", "erm").high
    pages.states(PAGE, crops.change, augmix(decayed, "adaptive_sharpness", "erm").change)


def log_ratios(dataset, metric, first, second):
    """For each seed, without `analysis`."""
    logs = np.log(pages.part(dataset).query("metric == @metric").pivot_table("value", "seed", "augmentation"))
    return logs[second] - logs[first]


def test_the_papers_decay_can_be_told_from_ours_only_against_crops():
    for pair in itertools.combinations(("nocrop", "erm", "cutout"), 2):
        long, short = (log_ratios(name, "trace", *pair) for name in ("cifar10-long", "cifar10-decayed"))
        assert long.max() < 0 and long.mean() < short.mean()
        assert (stats.ttest_ind(long, short, equal_var=False).pvalue < 0.05) == (pair[0] == "erm")
        assert (stats.ttest_1samp(long, 0).pvalue < 0.05) == (pair[1] == "cutout")
        ours = f"{-100 * np.expm1(short.mean()):.0f} %"
        ours = f"gave a fall of {ours}" if pair[0] == "erm" else f"{ours} with"
        pages.states(PAGE, at_the_papers_decay("trace", *pair).change, ours)
    runs = pages.part("cifar10-long").pivot_table("value", ["augmentation", "seed"], "metric")
    assert runs.train_error.max() == 0
    pages.states(PAGE, f"each of {len(long)} seeds")
    pages.states(PAGE, f"from {runs.trace['nocrop'].min():.0f} to {runs.trace['nocrop'].max():.0f}")


def test_the_controls_at_the_papers_decay():
    names = ("normalised/trace", "matched_trace", "corruption_error")
    filters, matched, error = added = [at_the_papers_decay(name, "erm", "cutout") for name in names]
    assert filters.low < 0 < min(filters.effect, matched.low, error.low)
    loss = at_the_papers_decay("train_loss", "erm", "cutout")
    pages.states(PAGE, *(each.change for each in added), f"loss is {pages.size(loss)} lower")
    assert all(log_ratios("cifar10-decayed", name, "erm", "cutout").mean() > 0 for name in names[1:])
    for method in ("erm", "cutout"):
        adaptive, matched = (at_the_papers_decay(name, "nocrop", method) for name in chapter.CONTROLS)
        assert adaptive.verdict == matched.verdict == "undecided"
        filters, step = (at_the_papers_decay(name, "nocrop", method) for name in (names[0], "adaptive_sharpness"))
        assert max(filters.high, step.high) < 0
        pages.states(PAGE, filters.change, matched.change, f"about {-100 * round(step.effect, 1):.0f} %")


def test_the_scale_of_the_second_study(decayed):
    for rows in (decayed, pages.part("cifar100-decayed")):
        errors = 100 * means(rows, "clean_error")
        pages.states(PAGE, f"has {rows.seed.nunique()} seeds", f"{errors.min():.0f} to {errors.max():.0f} %")


def test_elsewhere_smoothing_raises_the_trace():
    harder = [analysis.compare(part(name), "trace", label_smoothing=(0, 0.1)) for name in HARDER]
    trace, matched = (
        analysis.compare(part("cifar10-attacked"), name, label_smoothing=(0, 0.1))
        for name in ("trace", "matched_trace")
    )
    assert all(each.low > 0 for each in harder) and matched.high < 0 < trace.low
    pages.states(PAGE, " and ".join(map(pages.size, harder)), f"by {1 + trace.effect:.1f}", matched.change)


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
