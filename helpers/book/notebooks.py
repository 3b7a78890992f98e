"""Runs the staged notebooks with papermill."""

import ast
import base64
import hashlib
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import nbformat
import psutil

import helpers
from helpers.common import cache

LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "seaborn", "pillow", "ipywidgets")
STARTUP = Path(__file__).with_name("startup.py")


class BuildError(Exception):
    """A notebook or a page failed."""


def add_under_title(notebook: Path, markdown: str) -> None:
    content = nbformat.read(notebook, 4)
    first = next(cell for cell in content.cells if cell.cell_type == "markdown")
    first.source = re.sub(r"^# .*", lambda title: f"{title[0]}\n\n{markdown}\n", first.source, count=1, flags=re.M)
    nbformat.write(content, notebook)


def measures(notebook: Path) -> list[str]:
    """Those that its line `MEASURES = [...]` asks of a study."""
    code = "\n".join(cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code")
    listed = re.search(r"^MEASURES = (\[.*?\])", code, re.M | re.S)
    return ast.literal_eval(listed[1]) if listed else []


def offer_downloads(notebook: Path, has_trained: bool) -> None:
    """Call it before papermill, so that the copy has no outputs, and no paths from this machine."""
    # The link holds the file, because under file:// a browser shows a linked notebook as text and does not save it.
    address = f"data:application/x-ipynb+json;base64,{base64.b64encode(notebook.read_bytes()).decode()}"
    links = [f'<a href="{address}" download="{notebook.name}">this notebook</a>']
    if measures(notebook):
        links.append("{download}`the recorded study <../book/_generated/recorded.csv.gz>`")
        links += ["{download}`your records <../book/_generated/records.csv>`"] * has_trained
    add_under_title(notebook, f"```{{div}} notebook-link\nDownload {', '.join(links)}.\n```")


def leave_out(notebook: Path) -> None:
    """Keeps a skipped chapter's prose, since other pages link into it."""
    content = nbformat.read(notebook, 4)
    content.cells = [cell for cell in content.cells if cell.cell_type == "markdown"]
    nbformat.write(content, notebook)
    notice = "This build left out this chapter's code, figures and results. Build without `--chapter` to see them."
    add_under_title(notebook, f"```{{note}}\n{notice}\n```")


def _inputs(notebook: Path, parameters: dict[str, object], records: Path) -> object:
    files = Path(helpers.__file__).parent.rglob("*")
    package = sorted(path for path in files if path.suffix in (".py", ".csv", ".gz", ".css", ".yaml"))
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (notebook, records)]
    return [contents, parameters, cache.stamps(package), list(map(version, LIBRARIES))]


def launching(module: str, function: str) -> list[str]:
    """The command that runs a tool in this very environment, whatever is on the PATH."""
    return [sys.executable, "-c", f"{STARTUP.read_text()}from {module} import {function}; {function}()"]


def _start(notebook: Path, parameters: dict[str, object]) -> psutil.Popen:
    command = [*launching("papermill.cli", "papermill"), notebook, notebook, "--no-request-save-on-cell-execute"]
    with notebook.with_suffix(".log").open("wb") as log:
        # The notebooks run at once, and spare threads would spin.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONSTARTUP": str(STARTUP)}
        return psutil.Popen(
            [*command, "-y", json.dumps(parameters, ensure_ascii=False)], stdout=log, stderr=log, env=environment
        )


def _kill(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # or it might start a kernel that we would miss
        for member in (*process.children(recursive=True), process):
            member.kill()
    process.wait()


def _outputs(notebook: Path, status: int) -> str:
    done = nbformat.read(notebook, 4)
    for cell in done.cells:
        for error in (each for each in cell.get("outputs", ()) if each.output_type == "error"):
            raise BuildError(f"{notebook.name} failed in cell {cell.execution_count}: {error.ename}: {error.evalue}")
    if status:
        last_line = notebook.with_suffix(".log").read_text(errors="replace").strip().rpartition("\n")[2]
        raise BuildError(f"{notebook.name} failed: {last_line}")
    done.cells = [cell for cell in done.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    for key in ("papermill", "widgets"):  # this machine's paths, and state that a static page cannot use
        done.metadata.pop(key, None)
    return nbformat.writes(done)


def execute(notebooks: Sequence[Path], parameters: dict[str, object], records: Path, jobs: int) -> None:
    """Runs each in place. Its outputs are used again until it, its inputs, the package or a library changes."""
    inputs = {notebook: _inputs(notebook, parameters, records) for notebook in notebooks}
    kept = {notebook: found for notebook in notebooks if (found := cache.find(inputs[notebook]))}
    waiting = [notebook for notebook in notebooks if notebook not in kept]
    running: dict[psutil.Popen, Path] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                notebook = waiting.pop()
                running[_start(notebook, parameters | {"records": [str(records)]})] = notebook
            for process in psutil.wait_procs(list(running), timeout=0.2)[0]:
                notebook = running.pop(process)
                kept[notebook] = cache.keep(
                    inputs[notebook], ({}, {"notebook": _outputs(notebook, process.returncode)})
                )
    finally:
        for process in running:
            _kill(process)
    for notebook, (_, info) in kept.items():
        notebook.write_text(info["notebook"], encoding="utf-8")
