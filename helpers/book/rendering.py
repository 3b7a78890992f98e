"""Runs Jupyter Book. It starts early, since importing it and what the manual documents takes half of its time."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

from helpers.book import source
from helpers.book.execution import FEW_COLLECTIONS, BuildError

_PROGRAM = f"""
{FEW_COLLECTIONS}
import helpers.audit, myst_nb.sphinx_ext
from jupyter_book.cli.main import main
gc.freeze()
input()
main()
"""


@contextmanager
def jupyter_book(staging: Path) -> Iterator[subprocess.Popen]:
    """A process that waits for `render`."""
    command = [sys.executable, "-c", _PROGRAM, "build", str(staging), "-W", "--keep-going", "--all", "-q"]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def render(process: subprocess.Popen, staging: Path) -> dict[str, bytes]:
    """The site's files, by name."""
    site = staging / "_build" / "html"
    with ThreadPoolExecutor() as pool:
        rendering = pool.submit(process.communicate, "\n")
        source.write_pages(site / "_source")
    _, errors = rendering.result()
    if process.returncode:
        raise BuildError(f"Jupyter Book failed:\n{errors.partition('Traceback')[0].strip() or errors}")
    for notebook in [*staging.glob("book/*.ipynb"), *staging.glob("notebooks/*.ipynb")]:
        source.link_calls(notebook, (site / notebook.relative_to(staging)).with_suffix(".html"))
    return {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*") if path.is_file()}
