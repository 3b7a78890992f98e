"""The notebooks and pages travel with the package."""

import os
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from importlib.util import cache_from_source

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, settings

pytestmark = pytest.mark.system


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dependencies(requirements, extras=(), seen=None):
    seen = {} if seen is None else seen
    for need in map(Requirement, requirements or ()):
        applies = not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (need.name.lower(), *sorted(need.extras))) not in seen:
            seen[key] = metadata.distribution(need.name)
            dependencies(seen[key].requires, need.extras, seen)
    return seen.values()


def link(requirements, packages):
    """Those and what they need, and nothing else, as links to this environment's files. That saves gigabytes."""
    files = {str(file): file.locate() for each in dependencies(requirements) for file in each.files}
    bytecode = {
        cache_from_source(name): cache_from_source(path) for name, path in files.items() if path.suffix == ".py"
    }
    for name, path in (bytecode | files).items():
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).symlink_to(path)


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
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".git", ".venv", "_build", ".*_cache", "tests")
    )
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source)
        (target,) = tmp_path.glob("*.whl")
    else:
        for step in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm test"):
            run("git", *step.split(), cwd=source)
        target = f"git+{source.as_uri()}"
    environment = tmp_path / "environment"
    venv.create(environment)
    (packages,) = environment.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python"]
    run(*pip, "install", "--no-deps", target)
    link(next(metadata.distributions(name="robustbook", path=[str(packages)])).requires, packages)
    assert "robustbook" not in subprocess.run([*pip, "check"], capture_output=True, text=True).stdout
    assert not (packages / "pytest").exists()
    shutil.rmtree(source)
    outside = {"cwd": tmp_path, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    assert str(packages) in run(
        environment / "bin" / "python", "-c", "from helpers.book.build import sources; print(sources())", **outside
    )
    # Both routes end in a wheel, so one chapter is enough for the second.
    options = ["--recorded", "--chapter", "adversarial"] if route == "git" else settings(label_smoothing="0,0.1")
    outside["env"]["ROBUSTBOOK_HOME"] = str(tmp_path / "home")
    run(environment / "bin" / "robustbook", "build", *options, **outside)
    assert (tmp_path / "home" / "store").exists() == (route == "wheel")
    assert "Table 8 in full" in (tmp_path / "_build" / "html" / "notebooks" / "adversarial.html").read_text()
