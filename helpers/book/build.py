"""`robustbook build`: the study, then papermill, then Jupyter Book, all in a staging folder."""

import os
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from helpers import study
from helpers.book import notebooks, rendering
from helpers.book.execution import BuildError, execute
from helpers.common import files, outputs
from helpers.common.checks import InputError, unknown
from helpers.common.terminal import say
from helpers.plots.markup import STYLESHEET, TABLE_SCRIPT
from helpers.study import csv_file, profile, records
from helpers.study.settings import Settings
from helpers.study.stopping import Signals
from helpers.training.hardware import find_device

CHAPTERS = ("translation", "flatness", "generalization", "adversarial", "beyond")
VERDICTS = "book/verdicts.ipynb"  # every build runs it
FOR_NOTEBOOKS = ("gamma", "epsilon", "slider_stops", "device")  # the other settings act through the records


def sources() -> Path:
    """The folder with the notebooks and pages: the checkout, or their copy inside an installed package."""
    package = Path(__file__).parent.parent
    return package / "_book" if (package / "_book" / "_toc.yml").exists() else package.parent


def _train(profile_name: str, given: dict, chapters: Sequence[str], jobs: int | None) -> pd.DataFrame:
    """The profile's study. Unless the reader has changed that study, a small Table 1 comes with the default one."""
    wanted = {name for each in chapters for name in notebooks.measures(sources() / "notebooks" / f"{each}.ipynb")}
    is_default = profile_name == "quick" and given.keys() <= set(FOR_NOTEBOOKS) and "flatness" in chapters
    names = ["digits"] * is_default + [profile_name]
    return pd.concat([study.run(name, jobs=jobs, only=wanted, **given) for name in names], ignore_index=True)


def _stage(staging: Path, found: pd.DataFrame) -> None:
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(sources() / name, staging)
    for name in ("book", "notebooks"):
        shutil.copytree(sources() / name, staging / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for path in (STYLESHEET, TABLE_SCRIPT):
        shutil.copy(path, staging / "book" / "_static")
    for name in CHAPTERS:
        notebooks.offer_downloads(staging / "notebooks" / f"{name}.ipynb", has_trained=not found.empty)
    generated = staging / "book" / "_generated"
    csv_file.write(found, generated / "records.csv")
    csv_file.write(study.recorded(), generated / "recorded.csv.gz")
    shutil.copy(profile.FOLDER / "defaults.yaml", generated)


def _run_notebooks(staging: Path, chapters: Sequence[str], settings: Settings, jobs: int | None) -> None:
    paths = {name: staging / "notebooks" / f"{name}.ipynb" for name in CHAPTERS}
    for name in paths.keys() - set(chapters):
        notebooks.leave_out(paths[name])
    say(f"Running the notebooks: {', '.join(chapters)}.")
    parameters = settings.pick(*FOR_NOTEBOOKS)
    found = staging / "book" / "_generated" / "records.csv"
    chosen = [*(paths[name] for name in chapters), staging / VERDICTS]
    execute(chosen, parameters, found, jobs or os.cpu_count() or 1)
    for notebook in chosen:
        notebooks.tidy(notebook)


def build(
    profile_name: str = "quick",
    parameters: Mapping[str, object] | None = None,
    chapters: Sequence[str] | None = None,
    output: Path = Path("_build"),
    record_files: Sequence[str] = (),
    jobs: int | None = None,
    trains: bool = True,
) -> int:
    """Writes output/html. The status is 1 if the book has gaps, or could not be made; then the last one stays."""
    chapters = list(dict.fromkeys(chapters or CHAPTERS))
    if strangers := [name for name in chapters if name not in CHAPTERS]:
        raise unknown("chapter", strangers[0], CHAPTERS)
    grids = profile.load(profile_name, parameters)
    for settings in grids:
        find_device(settings.device)
    files.check_writable(output / "html" / "index.html")
    output.mkdir(parents=True, exist_ok=True)
    if record_files:
        if (found := csv_file.read(record_files)).empty:
            raise InputError(f"{record_files[0]} has a header but no records.")
        records.say_failures(found)
    elif not trains:
        found = records.table([])
    else:
        found = _train(profile_name, profile.given(parameters or {}).values, chapters, jobs)
    gaps = len(records.incomplete_runs(found))
    try:
        if gaps and not (found.status == "ok").any():
            raise BuildError("No run has any result.")
        with Signals().caught(signal.SIGTERM), tempfile.TemporaryDirectory(prefix=".staging-", dir=output) as folder:
            staging = Path(folder).absolute()
            with rendering.jupyter_book(staging) as process:
                _stage(staging, found)
                _run_notebooks(staging, chapters, grids[0], jobs)
                say("Rendering the pages.")
                outputs.publish(output / "html", rendering.render(process, staging), "book")
    except BuildError as error:
        say(f"robustbook: {error}")
        return 1
    say(f"The book is at {(output / 'html' / 'index.html').absolute()}")
    return int(gaps > 0)
