"""The notebooks and pages travel with the package."""

import re
import venv

import pytest

from tests.support import ROOT, settings
from tests.system.installing import installed, link, outside, run

pytestmark = pytest.mark.system


def test_the_gpu_tests_need_none_of_the_books_tools(tmp_path):
    venv.create(tmp_path / "environment")
    (packages,) = tmp_path.glob("environment/lib/*/site-packages")
    listed = (ROOT / "tests" / "gpu" / "requirements.txt").read_text().splitlines()[1:]
    link(["torch", "torchvision", *listed], packages)
    assert not [name for name in ("sphinx", "papermill", "IPython", "matplotlib") if (packages / name).exists()]
    run(tmp_path / "environment/bin/python", "-m", "tests.gpu", "--output", tmp_path / "results.txt", cwd=ROOT)
    assert re.search(r"\d+ passed.*against the bare step.*DataLoader", (tmp_path / "results.txt").read_text(), re.S)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_builds_the_book(tmp_path, route):
    environment = installed(tmp_path, route)
    options = {"cwd": tmp_path, "env": outside(environment / "bin") | {"ROBUSTBOOK_HOME": str(tmp_path / "home")}}
    asked = "from helpers.book.build import sources; print(sources())"
    assert str(environment) in run(environment / "bin" / "python", "-c", asked, **options)
    # Both routes end in a wheel, and the browser's tests build every chapter, so one is enough here.
    study = ["--recorded"] if route == "git" else settings(label_smoothing="0,0.1")
    run(environment / "bin" / "robustbook", "build", "--chapter", "adversarial", *study, **options)
    assert (tmp_path / "home" / "store").exists() == (route == "wheel")
    assert "subset: model deep" in (tmp_path / "_build" / "html" / "notebooks" / "adversarial.html").read_text()
