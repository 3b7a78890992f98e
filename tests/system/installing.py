"""The package, installed as a user would have it: in a new environment, with its dependencies and nothing else."""

import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from importlib.util import cache_from_source

from packaging.requirements import Requirement

from tests.support import ROOT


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


def installed(tmp_path, route):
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
    return environment


def outside(scripts):
    """The environment's variables for someone who has activated it, and has no checkout."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return variables | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
