"""`robustbook build`: the study, then papermill, then Jupyter Book, all in a staging folder."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from helpers import study
from helpers.analysis.results import by_dataset
from helpers.chapters import CHAPTERS, errata, findings, overview, protocol, scoreboard
from helpers.chapters.notebook import recorded_results
from helpers.common.checks import InputError, unknown
from helpers.common.terminal import say
from helpers.report.markup import STYLESHEET, TABLE_SCRIPT
from helpers.site import downloads, notebooks
from helpers.site.notebooks import BuildError
from helpers.site.publishing import check_free, publish
from helpers.study import archive, csv_file, profile, records
from helpers.study.settings import Settings
from helpers.study.stopping import Signals
from helpers.training.hardware import find_device


def sources() -> Path:
    """The folder with the notebooks and pages: the checkout, or their copy inside an installed package."""
    package = Path(__file__).parent.parent
    return package / "_book" if (package / "_book" / "_toc.yml").exists() else package.parent


def _stage(staging: Path, found: pd.DataFrame) -> None:
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(sources() / name, staging)
    for name in ("book", "notebooks"):
        shutil.copytree(sources() / name, staging / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for path in (STYLESHEET, TABLE_SCRIPT):
        shutil.copy(path, staging / "book" / "_static")
    for name, chapter in CHAPTERS.items():
        downloads.offer(staging / "notebooks" / f"{name}.ipynb", bool(chapter.MEASURES), not found.empty)
    generated = staging / "book" / "_generated"
    csv_file.write(found, generated / "records.csv")
    for path in (archive.RECORDED, profile.FOLDER / "defaults.yaml"):
        shutil.copy(path, generated)
    recorded = recorded_results()
    results = [*recorded, *by_dataset(found)]
    pieces = {
        "findings": findings.as_html(findings.findings(recorded)),
        "main-figure": overview.with_rows(recorded),
        "progress": protocol.progress(recorded),
        "questions": scoreboard.questions(results),
        "theorems": scoreboard.theorems(),
        "experiments": scoreboard.experiments(results),
        "arithmetic": errata.arithmetic_report(),
        "consistency": errata.consistency_report(),
        "l2-steps": errata.l2_steps(recorded),
    }
    for name, piece in pieces.items():
        (generated / f"{name}.html").write_text(piece._repr_html_(), encoding="utf-8")


def _run_notebooks(staging: Path, chapters: Sequence[str], settings: Settings, jobs: int | None) -> None:
    paths = {name: staging / "notebooks" / f"{name}.ipynb" for name in CHAPTERS}
    for name in CHAPTERS.keys() - set(chapters):
        notebooks.leave_out(paths[name])
    say(f"Running the notebooks: {', '.join(chapters)}.")
    parameters = settings.pick("gamma", "epsilon", "slider_stops", "device")
    found = staging / "book" / "_generated" / "records.csv"
    jobs = jobs or 1 + (os.cpu_count() or 1)  # one too many, so that five notebooks keep two cores busy to the end
    notebooks.execute([paths[name] for name in chapters], parameters, found, jobs)


def _render(staging: Path) -> Path:
    say("Rendering the pages.")
    launch = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    done = subprocess.run(
        [*launch, "build", staging, "-W", "--keep-going", "--all", "-q"], capture_output=True, text=True
    )
    if done.returncode:
        raise BuildError(f"Jupyter Book failed:\n{done.stderr.partition('Traceback')[0].strip() or done.stderr}")
    return staging / "_build" / "html"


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
    check_free(output / "html", {"index.html"})
    output.mkdir(parents=True, exist_ok=True)
    if record_files:
        if (found := csv_file.read(record_files)).empty:
            raise InputError(f"{record_files[0]} has a header but no records.")
        records.say_failures(found)
    elif not trains:
        found = records.table([])
    else:
        wanted = {name for chapter in chapters for name in CHAPTERS[chapter].MEASURES}
        found = study.run(profile_name, jobs=jobs, only=wanted, **profile.given(parameters or {}).values)
    gaps = len(records.incomplete_runs(found))
    try:
        if gaps and not (found.status == "ok").any():
            raise BuildError("No run has any result.")
        with Signals().caught(signal.SIGTERM), tempfile.TemporaryDirectory(prefix=".staging-", dir=output) as folder:
            staging = Path(folder).absolute()
            _stage(staging, found)
            _run_notebooks(staging, chapters, grids[0], jobs)
            publish(_render(staging), output / "html")
    except BuildError as error:
        say(f"robustbook: {error}")
        return 1
    say(f"The book is at {(output / 'html' / 'index.html').absolute()}")
    return int(gaps > 0)
