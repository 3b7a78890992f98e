import re

import pytest

from helpers.cli import main
from helpers.study import plan, profile
from tests.support import settings, write_pictures

CLEAN = "augmentations: [erm, cutout]\nlabel_smoothing: [0, 0.1]\nlearning_rate: 0.001\nflip: false\nseeds: [0, 1]\n"


def load(tmp_path, content):
    (tmp_path / "my.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return profile.load(tmp_path / "my.yaml")


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("# café\n" + CLEAN).encode("cp1252"),
        "Augmentations: erm, cutout\nLabel-Smoothing: 0,0.1\nlearning rate:\t1e-3\nFLIP: No\nseeds: 2",
        "---\naugmentations:\n\t- erm\n\t- 'cutout'\nlabel_smoothing: "
        "'[0, .1]'\nlearning_rate: 1/1000\nflip: off\nseeds: 0, 1, 1",
    ],
)
def test_files_as_people_type_them(tmp_path, typed):
    assert load(tmp_path, typed) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seeds: 1\nepohcs: 2", "line 2: Unknown setting 'epohcs'; did you mean 'epochs'"),
        ("datasets:\n  pacs:\n    modle: tiny", "line 3.*'model'"),
        ("seeds: 1\n\nepochs: many", "line 3: epochs cannot be 'many'"),
        ("epochs: 1\nEpochs: 2", "line 2: epochs is set twice"),
        ("epochs: [1", "not valid YAML"),
        ("epochs 1", "name: value"),
        ("epochs: {a: 1}", "line 1"),
        ("", "no settings"),
        pytest.param("epochs: " + "[" * 5000, "nested too deeply", id="deep"),
        ("dataset: birds\ndatasets:\n  brids:\n    epochs: 1", "line 3: the section brids matches no data set"),
    ],
)
def test_faulty_files(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content)


def test_a_section_goes_by_a_folders_name_and_an_unused_one_is_mentioned(tmp_path, capsys):
    (found,) = load(tmp_path, "dataset: /data/Birds\ndatasets:\n  birds:\n    epochs: 3\n  pacs:\n    epochs: 4")
    assert found.epochs == 3 and "the section pacs matches no data set" in capsys.readouterr().err


def test_parameters_beat_a_data_sets_section_which_beats_the_top():
    assert [(s.model, s.steps) for s in profile.load("paper", {"dataset": "CIFAR-10,pacs"})] == [
        ("wrn-40-2", None),
        ("resnet50.tv_in1k", 5001),
    ]
    (pacs,) = profile.load("paper", {"dataset": "pacs", "epochs": "2", "model": "tiny"})
    assert (pacs.model, pacs.epochs, pacs.steps) == ("tiny", 2, None)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"epohcs": 1}, "did you mean 'epochs'"),
        ({"epochs": 0}, "epochs cannot be '0'"),
        ({"epochs": "1e9"}, "less than or equal to 1,000,000"),
        ({"attack_queries": "1e12"}, "less than or equal to 1,000,000"),
        ({"image_size": 100000}, "less than or equal to 4,096"),
        ({"gamma": "1e999999999"}, "must be a number"),
        ({"augmentations": "fgsm@1e999"}, "followed by a number"),
        ({"augmentations": "mixup+jsd"}, "changes the labels"),
        ({"weight_decay": "0,0005"}, "a comma separates"),
        ({"weight_decay": "0,lots"}, "must be a number"),
        ({"augmented_share": 2}, "less than or equal to 1"),
        ({"jobs": 2}, "Unknown parameter 'jobs'"),
        ({"epochs": 1.5}, "epochs cannot be"),
        ({"epsilon": 1.5}, "less than 1"),
        ({"label_smoothing": "0,nan"}, "must be a number"),
        ({"gamma": -1}, "gamma cannot be"),
        ({"dataset": "mnist"}, "did you mean 'mnist5k'"),
        ({"dataset": "no/such/folder"}, "no data set at"),
        ({"augmentations": "erm,agumix"}, "did you mean 'augmix'"),
        ({"augmentations": ""}, "at least one"),
        ({"augmentations": "styleaug"}, "published weights"),
        ({"augmentations": "jsd"}, "needs an augmentation"),
        ({"unsmoothed": "emr"}, "unsmoothed 'emr'; did you mean 'erm'"),
        ({"unsmoothed": "all"}, "set label_smoothing to 0"),
        ({"model": "smal"}, "did you mean 'small'"),
        ({"device": "cuda:99"}, "CUDA GPU"),
        ({"device": "gpu"}, "Unknown choice|Unknown device"),
        ({"held_out": "photo"}, "made of domains"),
        ({"seeds": 10**9}, "at most 10,000"),
        ({"seeds": 9000, "label_smoothing": "0,0.1"}, "18,000 runs"),
    ],
    ids=str,
)
def test_bad_parameters_stop_with_one_line_before_any_training(home, capsys, parameters, message):
    assert main(["study", *settings(**parameters)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line) and not list(home.glob("store/runs/*"))


def keys(**parameters):
    (task,) = plan.make(
        profile.load("smoke", {"augmentations": "erm", "label_smoothing": 0, "seeds": 1} | parameters)
    ).tasks
    return task.run.key, {measurement.name: measurement.key for measurement in task.measurements}


def test_a_key_changes_with_whatever_changes_the_training():
    changes = {
        "epochs": 9, "steps": 9, "seeds": [4], "label_smoothing": 0.2, "augmentations": "sam", "model": "small",
        "batch_size": 9, "learning_rate": 9, "weight_decay": 0, "optimizer": "adam", "flip": True, "image_size": 9,
        "train_images": 9, "precision": "float32", "freeze_batch_norm": True,
    }  # fmt: skip
    assert len({keys()[0], *(keys(**{name: value})[0] for name, value in changes.items())}) == len(changes) + 1
    assert keys(device="cpu", threads=2, gamma=1, augmentations="ERM") == keys()
    assert keys(augmentations="ball@2") == keys(augmentations="ball@2.0")


def test_a_new_radius_changes_only_the_measurements_that_use_it():
    (run, before), (same_run, after) = keys(), keys(linf_radius="4/255")
    assert run == same_run and {name for name in before if before[name] != after[name]} == {"linf", "curves"}


def test_a_key_follows_content_and_not_location(tmp_path):
    def key(folder):
        return keys(dataset=folder / "set", augmentations=f"{folder}/mine.py:f")[0]

    for folder in (tmp_path / "here", tmp_path / "there"):
        write_pictures(folder / "set", ["a", "b"])
        (folder / "mine.py").write_text("def f(images, generator): return images")
    seen = {key(tmp_path / "here"), key(folder)}
    (folder / "mine.py").write_text("def f(images, generator): return 1 - images")
    seen.add(key(folder))
    (folder / "set" / "a" / "0.png").unlink()
    assert len(seen | {key(folder)}) == 3


def test_a_dry_run_of_the_paper_needs_no_data(home, capsys):
    assert main(["study", "--profile", "paper", "--dry-run", "-p", "model", "tiny", "-p", "threads", "1"]) == 0
    said = capsys.readouterr().out
    assert f"{2 * 42 + 36 + 3 * 72} runs: 0 done" in said and "Time: about" in said and "Disk: about" in said
    assert said.count("Missing:") == 6 + 3 + 2 and not list((home / "data").iterdir())
    assert "PixMix needs its mixing set" in said


def test_a_dry_run_says_what_the_gpu_profile_costs(home, capsys):
    assert main(["study", "--profile", "gpu", "--dry-run", "-p", "model", "tiny"]) == 0
    said = capsys.readouterr().out
    assert "12 runs: 0 done" in said and f"Work: {12 * 100 * 50_000 / 1e6} million" in said and "Time: about" in said


def test_two_data_sets_of_one_name_are_refused_before_either_is_read(tmp_path):
    folders = [tmp_path / place / "set" for place in ("here", "there")]
    for folder in folders:
        folder.mkdir(parents=True)  # empty, so reading one would raise another error
    with pytest.raises(ValueError, match="Two data sets are called set"):
        plan.make(profile.load("smoke", {"dataset": list(map(str, folders))}))


def test_unsmoothed_methods_get_only_the_least_smoothing():
    def cells(**parameters):
        tasks = plan.make(profile.load("smoke", {"seeds": 1} | parameters)).tasks
        return [(task.run.method.name, task.run.label_smoothing) for task in tasks]

    assert cells(augmentations="erm,sam", unsmoothed="SAM") == [("erm", 0), ("erm", 0.1), ("sam", 0)]
    assert cells(augmentations="erm", unsmoothed="sam") == [("erm", 0), ("erm", 0.1)]
    assert ("sam", 0.1) not in cells() and ("sam", 0.1) in cells(augmentations="sam")


def test_a_list_is_an_axis_and_a_key_does_not_depend_on_its_grid(tmp_path):
    text = "augmentations: erm, cutout\nlabel_smoothing: 0\nseeds: 1\nweight_decay: [0, 5e-3]\naugmented_share: 0.5, 1"
    load(tmp_path, text)
    runs = [task.run for task in plan.make(profile.load(tmp_path / "my.yaml", {"train_images": "all,9999"})).tasks]
    assert len(runs) == 8 and len({run.key for run in runs}) == 6  # ERM has nothing to share out
    for run in runs:
        alone = {"augmentations": run.method.name, **run.settings.pick("weight_decay", "augmented_share")}
        assert [task.run.key for task in plan.make(profile.load(tmp_path / "my.yaml", alone)).tasks] == [run.key]


def test_two_models_of_one_name_are_told_apart(tmp_path):
    for folder, width in (("old", 784), ("new", "28 * 28")):
        (tmp_path / folder).mkdir()
        code = f"from torch import nn\nf = lambda: nn.Sequential(nn.Flatten(), nn.Linear({width}, 10))"
        (tmp_path / folder / "m.py").write_text(code)
    grids = profile.load("smoke", {"model": f"{tmp_path}/old/m.py:f,{tmp_path}/new/m.py:f,tiny"})
    assert len({task.run.columns["model"] for task in plan.make(grids).tasks}) == 3


def test_only_published_photographs_are_mirrored_unasked(home):
    def is_mirrored(**parameters):
        return plan.make(profile.load("smoke", parameters), download=False).tasks[0].run.flip

    mine = write_pictures(home / "set", "ab")
    assert (
        is_mirrored(dataset="cifar10")
        and is_mirrored(dataset="pacs", source=mine)
        and is_mirrored(dataset=mine, flip="yes")
    )
    assert not is_mirrored(dataset=mine) and not is_mirrored(dataset="mnist5k")
