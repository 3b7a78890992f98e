import argparse
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from helpers import measure, models
from helpers.audit.weights import load_into
from helpers.cli import main

SOURCE = """
from torch import nn
from helpers import models
def build(): return models.build("tiny", 1, 10)
def colour(): return models.build("tiny", 3, 10)
def few(): return models.build("tiny", 1, 4)
def probabilities(): return nn.Sequential(build(), nn.Softmax(1))
def nothing(): pass
print("imported")
"""


@pytest.fixture
def audit(home):
    Path("model.py").write_text(SOURCE)
    return lambda function, *options: main(
        ["audit", f"model.py:{function}", "--data", "mnist5k", "--images", "40", *options]
    )


def test_an_audit_writes_one_page_and_its_numbers(audit, digit_model, digits):
    torch.save(digit_model.state_dict(), "weights.pt")
    assert audit("build", "--weights", "weights.pt", "--output", "out") == 0
    found, page = pd.read_csv("out/audit.csv").set_index("metric").value, Path("out/audit.html").read_text()
    expected = measure.evaluate(digit_model, digits.test.images[:40], digits.test.labels[:40])
    assert (found.clean_loss, found.clean_error) == pytest.approx((expected.loss, expected.error), rel=1e-4)
    assert f"{found['linf/worst_error']:.1%}" in page and page.count("data:image/png") == 3 and "http:" not in page


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("colour", "--image-size"),
        ("few", "4 outputs, but the data has 10 classes"),
        ("probabilities", "remove its final softmax"),
        ("build", "normalisation inside it"),
        ("nothing", "must return a torch.nn.Module"),
        ("biuld", "did you mean 'build'"),
    ],
)
def test_each_common_mistake_gets_its_cure(audit, capsys, function, message):
    assert audit(function) == 2 and not Path("_audit").exists()
    said = capsys.readouterr()
    assert message in said.err and said.out.count("imported") == 1


@pytest.mark.parametrize(
    "save",
    [
        lambda state, path: save_file({key: value.contiguous() for key, value in state.items()}, path),
        lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
        lambda state, path: torch.save(
            {"epoch": 3, "args": argparse.Namespace(), "optimizer": {"lr": torch.ones(1)}, "net": state}, path
        ),
        lambda state, path: torch.save(
            {"a": {"state_dict": {f"module._orig_mod.{k}": v for k, v in state.items()}}}, path
        ),
    ],
)
def test_weights_as_people_save_them(tmp_path, digit_model, save):
    save(digit_model.state_dict(), tmp_path / "weights")
    load_into(model := models.build("tiny", 1, 10), tmp_path / "weights")
    torch.testing.assert_close(model.state_dict(), digit_model.state_dict())


def test_weights_saved_before_the_model_was_wrapped(tmp_path, digit_model):
    torch.save(digit_model.state_dict(), tmp_path / "weights")
    load_into(wrapped := torch.nn.Sequential(torch.nn.Identity(), models.build("tiny", 1, 10)), tmp_path / "weights")
    torch.testing.assert_close(wrapped[1].state_dict(), digit_model.state_dict())


def test_weights_that_do_not_fit_or_would_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    model = models.build("tiny", 1, 10)
    for content, message in [
        (Payload(), "would run code"),
        (models.build("tiny", 1, 4).state_dict(), "number of classes"),
        ({"other": torch.ones(1)}, "its names look like 'other'"),
    ]:
        torch.save(content, tmp_path / "weights")
        with pytest.raises(ValueError, match=message):
            load_into(model, tmp_path / "weights")
    assert not (tmp_path / "ran").exists()
