"""Studies from Python."""

import functools
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
import torch
from torch import nn
from torchvision.transforms import v2

from helpers import analysis, measure, study
from helpers.augment.methods import TERMS
from helpers.common import callables
from helpers.study import csv_file, dry_run, plan
from helpers.study.measures import entries
from helpers.study.metrics import Metric
from helpers.study.profile import load
from tests.support import ONE_RUN, weight_times, write_style_checkpoints

STRENGTH = 0.5


def run(**settings):
    return study.run("smoke", **ONE_RUN | settings)


def value(records, metric):
    return records[records.metric == metric].value.item()


def dim(images, generator, by=1.0):
    return images * STRENGTH * by


class Viewing(nn.Module):
    """A view of a feature map fails in the channels-last layout."""

    def __init__(self, classes):
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 7, 7)
        self.linear = nn.Linear(64, classes)

    def forward(self, images):
        return self.linear(self.convolution(images).relu().view(len(images), -1))


def test_called_twice_it_trains_once_and_gives_the_rows_of_the_csv(home):
    first = run(augmentations=["erm", dim], model=Viewing, csv="a.csv")
    before = weight_times(home)
    pd.testing.assert_frame_equal(run(augmentations=["erm", dim], model=Viewing), first)
    pd.testing.assert_frame_equal(csv_file.read(["a.csv"]), first)
    assert weight_times(home) == before and len(before) == 2 and set(first.status) == {"ok"}
    losses = first.query("metric == 'clean_loss'").set_index("augmentation").value
    effect = analysis.compare(first, "clean_loss", augmentation=("erm", dim)).effect
    assert effect == pytest.approx(losses["dim"] / losses["erm"] - 1) and effect != 0


def test_a_callable_is_known_by_its_code_and_by_the_values_that_it_reads(monkeypatch):
    def scaling(factor):
        return lambda images, generator: images * factor

    def network(width):
        class Network(nn.Linear):
            def __init__(self):
                super().__init__(width, 2)

        return Network

    def everything():
        closures = [scaling(1), scaling(2), scaling(torch.ones(2)), scaling(torch.zeros(2)), network(1), network(2)]
        objects = [
            functools.partial(dim, by=2),
            functools.partial(dim, by=3),
            v2.RandomRotation(5),
            v2.RandomRotation(6),
        ]
        return list(map(callables.fingerprint, [dim, lambda x: x, lambda x: -x, *closures, *objects]))

    before = everything()
    assert everything() == before and len(set(before)) == len(before)
    monkeypatch.setitem(globals(), "STRENGTH", 0.6)
    assert callables.fingerprint(dim) != before[0]


def test_an_object_is_known_by_its_classs_code():
    def transform(factor):
        return type("Scale", (), {"__call__": lambda self, images: images * factor, "__module__": __name__})()

    assert (
        callables.fingerprint(transform(1))
        == callables.fingerprint(transform(1))
        != callables.fingerprint(transform(2))
    )


def test_callables_that_share_a_name_are_told_apart(home):
    def cutout(images):
        return images

    found = run(augmentations=[lambda images: images / 2, lambda images: images / 3, cutout, "cutout"])
    assert found.run.nunique() == found.augmentation.nunique() == 4


@pytest.mark.system
def test_a_script_needs_no_main_guard_and_a_second_process_trains_nothing(home):
    Path("script.py").write_text(
        "import torch\n"
        "from helpers import study\n"
        "KINDS = {'a', 'b', 'c'}\n"
        "class Net(torch.nn.Sequential):\n"
        "    def __init__(self): super().__init__(torch.nn.Flatten(), torch.nn.Linear(784, 10))\n"
        "flip = lambda images, generator: images.flip(len(KINDS))\n"
        f"print(set(study.run('smoke', model=Net, **{ONE_RUN} | {{'augmentations': flip}}).status))"
    )
    first, second = (subprocess.run([sys.executable, "script.py"], capture_output=True, text=True) for _ in range(2))
    assert first.stdout == second.stdout == "{'ok'}\n", first.stderr
    assert "1 to train" in first.stderr and "1 done, 0 to train" in second.stderr


@pytest.mark.parametrize("model", ["tiny", Viewing])
def test_a_loaded_model_gives_its_records(home, digits, model):
    found = run(model=model, test_images="all")
    network = study.load_model(found.run[0])
    assert not network.training
    loss = measure.evaluate(network, digits.test.images, digits.test.labels).loss
    assert loss == pytest.approx(value(found, "clean_loss"), rel=1e-5)
    with pytest.raises(ValueError, match=f"did you mean '{found.run[0]}'"):
        study.load_model(found.run[0][:-1])


def test_the_store_gives_back_every_study(home):
    assert study.stored().empty and not (home / "store").exists()
    both = pd.concat([run(), run(epochs=1, augmentations="cutout")])
    stored, expected = (rows.sort_values(["run", "metric"], ignore_index=True) for rows in (study.stored(), both))
    pd.testing.assert_frame_equal(stored, expected)


def test_each_run_records_its_training_curve(home):
    curve = run(epochs=10).query("measurement == 'training-curve'")
    assert curve.metric.tolist() == [f"training_loss/{step}" for step in range(4, 81, 4)]
    assert curve.samples.sum() == 10 * 256 and curve.value.iloc[0] > 2 > 1 > curve.value.iloc[-1]


def test_nothing_changes_a_global_for_the_caller(home):
    def state():
        return torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled(), mpl.rcParams.copy()

    before = state()
    study.load_model(run(model=Viewing, augmentations=[dim], threads=2).run[0])
    dry_run.describe("smoke", ONE_RUN | {"threads": 2}, None, None, [], local=True)
    assert state() == before


def test_a_measure_is_one_entry(home, monkeypatch):
    """Its name becomes a choice, it enters the plan with a key of its own, and its metric is known by name."""
    monkeypatch.setitem(entries.MEASURES, "size", None)
    size = Metric("size/{layer}", "the size of {layer}", scale="log")
    entries.Measure("size", [size], lambda settings, data: {})(lambda on: [size.at(layer="all").read(1, 1)])
    assert "size" in load("smoke")[0].measures
    assert entries.metric_named("size/head").label == "the size of head"
    assert all(entries.metric_named(each.name) == each for each in entries.all_metrics() if "{" not in each.name)
    assert "1 to do" in "".join(dry_run.describe("smoke", ONE_RUN | {"measures": "size"}, None, None, [], local=True))


def test_each_seed_draws_its_own_images_and_every_method_shares_them():
    tasks = plan.make(load("smoke", {"augmentations": "erm,cutout", "label_smoothing": 0})).tasks
    divisions = {(task.run.method.name, task.run.seed): task.run.division() for task in tasks}
    for part in (lambda each: each.sources[0], lambda each: each.test_sample(50), lambda each: each.train_sample(50)):
        pixels = {cell: part(division).pixels for cell, division in divisions.items()}
        assert torch.equal(pixels["erm", 1], pixels["cutout", 1]) and not torch.equal(
            pixels["erm", 0], pixels["erm", 1]
        )


def test_every_method_trains_in_a_study(home):
    write_style_checkpoints(home / "data" / "styleaug")
    names = ["augmix+jsd" if name == "jsd" else name for name in TERMS]
    sizes = {"train_images": 16, "epochs": 1, "test_images": 10, "augmented_share": 0.125}  # StyleAug is slow
    found = run(augmentations=names, **sizes).query("metric == 'clean_loss'")
    assert found.augmentation.tolist() == names and found.value.nunique() == len(names)


@pytest.mark.system
def test_quicks_baseline_passes_its_gates(home):
    """It fits its training images, and PGD's error passes 99 % at its radius but not at half of that."""

    def errors(**settings):
        sizes = {"test_images": 4000, "attack_images": 1000, "attack_iterations": 1, "attack_queries": 0}
        found = study.run("quick", augmentations="erm", label_smoothing=0, measures="clean,linf", **sizes, **settings)
        return found.groupby("metric").value.mean()

    assert errors()["train_error"] <= 0.02
    assert errors()["linf/radius/0.2/pgd_error"] > 0.99 > errors(linf_radius=0.1)["linf/pgd_error"]
