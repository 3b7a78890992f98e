"""Every file beside this one was made with release 896f43d. Later releases may add to what it promised."""

import json
import shutil

import pandas as pd
import pytest

from helpers import measure, study
from helpers.cli import main
from helpers.study import csv_file
from tests.released import pins
from tests.support import ROOT

PINNED = json.loads((pins.HERE / "pins.json").read_text())
STORED = (
    "study --profile smoke -p train_images all -p epochs 1 -p test_images all -p label_smoothing 0 "
    f"-p measures domains -p model {pins.HERE}/linear.py:build"
).split()


@pytest.mark.parametrize("name", PINNED["keys"])
def test_a_copy_of_a_profile_gives_the_same_keys(home, name):
    """But for subsets. Those of the release were biased, so a result on one must never be taken for today's."""
    tasks = pins.tasks(name)
    assert [str(task.run) for task in tasks] == list(PINNED["keys"][name])
    for task, keys in zip(tasks, PINNED["keys"][name].values(), strict=True):
        assert (task.run.key == keys.split()[0]) == (task.run.settings.train_images is None)
        sampled = (each for each in task.measurements if each.options.get("images", 0) is not None)
        assert not {each.key for each in sampled} & set(keys.split())


def test_what_a_profile_leaves_out_keeps_its_value():
    now, then = pins.defaults(), dict(PINNED["defaults"])
    assert set(then.pop("measures")) <= set(now["measures"])
    assert {name for name in then if then[name] != now[name]} == {"flatness_images"}  # as CHANGELOG.md says


@pytest.mark.parametrize("name", [name for name in PINNED["names"] if name.split(".")[0] in pins.PACKAGES])
def test_public_names(name):
    now, then = pins.names()[name], PINNED["names"][name]
    if isinstance(then, list):
        assert now == then
        return
    before, after = ({name: rest for name, *rest in each["parameters"]} for each in (then, now))
    positional = [name for name, (kind, _) in before.items() if kind != "KEYWORD_ONLY"]
    assert list(after)[: len(positional)] == positional and before.keys() <= after.keys()
    for name, (kind, default) in after.items():
        if name in before:
            assert kind == before[name][0] and (default == before[name][1] or "_empty" in before[name][1])
        else:
            assert "_empty" not in default or kind.startswith("VAR_")
    assert set(then["fields"]) <= set(now["fields"])


def test_flags_and_notebook_parameters():
    assert PINNED["flags"].items() <= pins.flags().items()
    assert PINNED["notebook_parameters"].items() <= pins.notebook_parameters(ROOT / "notebooks").items()


def test_an_old_store_spares_the_training(home, capsys):
    shutil.copytree(pins.HERE / "store", home / "store")
    assert main([*STORED, "-p", "augmentations", "erm", "-p", "seeds", "1", "--csv", "new.csv"]) == 0
    assert "1 done, 0 to train" in capsys.readouterr().err
    expected = pd.read_csv(pins.HERE / "records.csv").query("metric.str.startswith('domain')").head(2)
    assert pd.read_csv("new.csv")[expected.columns].equals(expected.reset_index(drop=True))


def test_every_run_of_an_old_store_is_reached(home, digits):
    """One trained a plugin, one has a key that no profile gives today, and one came from records, with no weights."""
    shutil.copytree(pins.HERE / "store", home / "store")
    found = study.stored().query("metric == 'clean_loss'").set_index("augmentation")
    assert found.dataset.to_dict() == {"erm": "mnist5k", "cutout@8": "mnist5k", "unknown": "unknown"}
    with pytest.raises(ValueError, match="model of your own"):
        study.load_model(found.run["erm"])
    with pytest.raises(ValueError, match="no weights"):
        study.load_model(found.run["unknown"])
    shutil.copy(pins.HERE / "linear.py", "renamed.py")
    for row in found.drop("unknown").itertuples():
        loss = measure.evaluate(study.load_model(row.run), digits.test.images, digits.test.labels).loss
        assert loss == pytest.approx(row.value, rel=1e-4)


def test_old_records_are_read_and_carried_on_from(home, capsys):
    old = shutil.copy(pins.HERE / "records.csv", "old.csv")
    assert csv_file.read([old]).value.tolist() == list(map(float, pd.read_csv(old, dtype=str).value))
    assert main([*STORED, "-p", "augmentations", "erm,cutout", "-p", "seeds", "2", "--csv", old]) == 0
    assert "4 done, 0 to train" in capsys.readouterr().err
    before, after = (pd.read_csv(path, dtype=str) for path in (pins.HERE / "records.csv", old))
    assert after[before.columns].equals(before) and set(after.weight_decay) == {"0.0005"}
