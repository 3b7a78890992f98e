"""Runs notebooks with papermill. They share a few kernels, since importing takes a third of a notebook's time."""

import hashlib
import logging
import os
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from subprocess import DEVNULL

import nbformat
import papermill
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError

import helpers
from helpers.common import cache

LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "seaborn", "pillow", "ipywidgets")
FEW_COLLECTIONS = "import gc; gc.set_threshold(100_000)"  # or the collector takes a third of the time of importing


class BuildError(Exception):
    """A notebook or a page failed."""


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _installation() -> list:
    files = Path(helpers.__file__).parent.rglob("*")
    package = sorted(path for path in files if path.suffix in (".py", ".csv", ".gz", ".css", ".yaml"))
    return [cache.stamps(package), list(map(version, LIBRARIES))]


def _kernel() -> KernelManager:
    kernel = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    # The kernels run at once, and spare threads would spin.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    no_history = ["--HistoryManager.enabled=False"]  # the book's cells do not belong in the reader's own
    kernel.start_kernel(env=environment, extra_arguments=no_history, stdout=DEVNULL, stderr=DEVNULL)
    return kernel


def _run(notebook: Path, parameters: dict[str, object], kernel: KernelManager) -> str:
    content = nbformat.read(notebook, 4)
    # Resetting collects garbage several times over, which freezing spares.
    content.cells.insert(0, nbformat.v4.new_code_cell(f"{FEW_COLLECTIONS}; gc.freeze()\n%reset -f"))
    try:
        done = papermill.execute_notebook(content, None, parameters, progress_bar=False, km=kernel)
    except papermill.PapermillExecutionError as error:
        raise BuildError(f"{notebook.name} failed: {error.ename}: {error.evalue}, in\n{error.source}") from error
    except DeadKernelError as error:
        raise BuildError(f"{notebook.name} failed: its kernel died, most likely for want of memory.") from error
    done.cells = [cell for cell in done.cells if cell.id != content.cells[0].id]
    return nbformat.writes(done)


def execute(notebooks: Sequence[Path], parameters: dict[str, object], records: Path, jobs: int) -> None:
    """Runs each in place. Its outputs are used again until it, its inputs, the package or a library changes."""
    # It reports settings that a notebook does not list, and kernels that we stop.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    shared = [*_installation(), parameters, _checksum(records)]
    kernels: list[KernelManager] = []
    idle: queue.SimpleQueue[KernelManager] = queue.SimpleQueue()
    failed = threading.Event()

    def run(notebook: Path) -> dict:
        if failed.is_set():  # or it would restart a dead kernel just as that is shut down
            raise BuildError(f"{notebook.name} did not run, since another notebook failed.")
        kernel = idle.get()
        try:
            return {"notebook": _run(notebook, parameters | {"records": [str(records)]}, kernel)}
        except BuildError:
            failed.set()
            raise
        finally:
            idle.put(kernel)

    inputs = {notebook: [*shared, _checksum(notebook)] for notebook in notebooks}
    kept = {notebook: found for notebook in notebooks if (found := cache.find(inputs[notebook]))}
    waiting = [notebook for notebook in notebooks if notebook not in kept]
    pool = ThreadPoolExecutor(jobs)
    try:
        for _ in waiting[:jobs]:
            kernels.append(_kernel())
            idle.put(kernels[-1])
        for notebook, info in zip(waiting, pool.map(run, waiting), strict=True):
            kept[notebook] = cache.keep(inputs[notebook], ({}, info))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for kernel in kernels:
            kernel.shutdown_kernel(now=True)
    for notebook, (_, info) in kept.items():
        notebook.write_text(info["notebook"], encoding="utf-8")
