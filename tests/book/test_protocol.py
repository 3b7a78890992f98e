"""The recorded studies follow their plans, and the protocol page says what they hold."""

import pandas as pd
import pytest

from helpers import analysis, study
from helpers.study import csv_file, plan, profile, records
from helpers.study.archive import RECORDED
from helpers.study.store import Store
from tests.book import pages
from tests.book.pages import states

PAGE = "book/protocol.md"


@pytest.mark.parametrize("name", RECORDED)
def test_the_records_follow_the_plan_and_each_piece_is_whole(home, name):
    """Keys need the data, and so does the size of a held-out domain. This compares all else."""
    planned = plan.collect(plan.make(profile.load(name), download=False).tasks, Store(), {})
    done = csv_file.read([RECORDED[name]])

    def cells(rows):
        rows = rows[rows.measurement != records.CURVE].drop_duplicates(["dataset", "run", "measurement"])
        rows = rows.assign(train_images=rows.train_images.mask(rows.held_out != ""))
        rows = rows.assign(measure=rows.measurement.str.partition("-")[0])
        return set(map(str, rows[[*records.CELL, "method", *records.SETTINGS, "measure"]].to_numpy().tolist()))

    piece = ["dataset", "seed", "held_out"]
    assert cells(done) == cells(planned)
    assert set(done.status) == {"ok"} and set(done.precision) == {"float32"}
    assert done.groupby(piece).hardware.nunique().max() == 1


def test_part_c_trains_on_four_fifths_of_the_other_domains():
    images = pd.Series({"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929})  # PACS's published sizes
    rows = study.recorded().query("dataset == 'pacs'")
    assert rows.train_images.tolist() == pytest.approx(rows.held_out.map(0.8 * (images.sum() - images)).tolist(), abs=2)


def test_the_page_gives_each_parts_seeds_and_its_gate():
    plain = study.recorded().query("augmentation == 'erm' and label_smoothing == 0")
    errors = analysis.values(plain, "train_error").groupby("dataset").value.agg(["mean", "count"])
    for part in ("cifar10-subset", "cifar10", "cifar100-subset", "tinyimagenet-subset"):
        assert errors["mean"][part] <= 0.02
        states(PAGE, f"`{part}` | {errors['count'][part]} | {100 * errors['mean'][part]:.1f} %")
    accuracy = 1 - analysis.values(plain.query("dataset == 'pacs'"), "domain_error").groupby("seed").value.mean()
    assert accuracy.mean() >= 0.7 and (accuracy < 0.7).sum() == 1
    states(PAGE, f"`pacs` | {len(accuracy)} | {100 * accuracy.mean():.1f} %")


def test_the_page_gives_the_second_studys_seeds_and_how_its_arms_fit():
    names = ("cifar10-decayed", "cifar100-decayed", "cifar10-causes", "cifar10-long")
    e, g, h, i = parts = [pages.part(name) for name in names]
    fits = [rows.pivot_table("value", "augmentation", "metric") for rows in parts]
    error = max(100 * fit.train_error.max() for fit in fits)
    ratio = max(fit.train_loss.max() / fit.train_loss["erm"] for fit in fits)
    states(
        PAGE,
        f"all {e.seed.nunique()} seeds of part E",
        *(f"all {p.seed.nunique()} of F, of G and of H" for p in (pages.part("cifar10-map"), g, h)),
    )
    long = i.query("metric == 'trace'").pivot_table("value", "seed", "augmentation")
    states(PAGE, f"all {len(long)} of I", "have {erm:.2f} and {cutout:.2f}".format(**long.loc[0] / long.nocrop[0]))
    states(PAGE, f"{error:.2f} % training error, or {ratio:.1f} times")


def test_the_page_says_which_of_part_hs_networks_are_not_es():
    e, h = (
        pages.part(name).query("metric == 'trace'").pivot_table("value", "seed", "augmentation")
        for name in ("cifar10-decayed", "cifar10-causes")
    )
    differs = ((h / e).dropna(how="all")[["nocrop", "erm"]] - 1).abs().max(axis=1) > 1e-4
    states(PAGE, "in seeds {} and {} they".format(*differs.index[differs]))
    assert differs.sum() == 2
    states(PAGE, "now they have {:.0f} and {:.0f}".format(*h.loc[0, ["nocrop", "ball@6+nocrop"]]))


def test_the_page_says_which_of_part_fs_networks_are_es():
    traces = pages.part("cifar10-map").query("metric == 'trace'")
    both = traces.merge(pages.part("cifar10-decayed"), on=["run", "seed", "metric"])
    assert (both.value_x == both.value_y).groupby(both.seed).mean().tolist() == [1, 1, 1, 0]
    pair = {"weight_decay": (2.5e-3, 5e-4), "epochs": 800}
    every, others = (analysis.compare(rows, "trace", **pair) for rows in (traces, traces.query("seed > 0")))
    assert others.effect == pytest.approx(every.effect, abs=0.01)


def test_the_first_studys_curvature_is_confounded_as_the_page_says():
    errors = analysis.values(pages.part("cifar10-subset").query("label_smoothing == 0"), "train_error")
    four = errors.query("augmentation in ['pixmix@generated', 'randaugment', 'randconv', 'cutout']").value
    assert four.min() > 0.02
    states(PAGE, f"All {len(four)} hard-label")


def test_the_cpu_profile_trains_the_runs_of_part_e(home):
    cpu, part = (
        {task.run.key for task in plan.make(profile.load(name, given), download=False).tasks}
        for name, given in (("cpu", {}), ("curvature", {"dataset": "cifar10-decayed"}))
    )
    assert len(cpu) == 21 and cpu <= part
