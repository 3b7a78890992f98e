"""What a build changes in its copies of the notebooks."""

import ast
import base64
import re
from pathlib import Path

import nbformat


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
        links.append("{download}`the recorded studies <../book/_generated/recorded.csv.gz>`")
        links += ["{download}`your records <../book/_generated/records.csv>`"] * has_trained
    add_under_title(notebook, f"```{{div}} notebook-link\nDownload {', '.join(links)}.\n```")


def leave_out(notebook: Path) -> None:
    """Keeps a skipped chapter's prose, since other pages link into it."""
    content = nbformat.read(notebook, 4)
    content.cells = [cell for cell in content.cells if cell.cell_type == "markdown"]
    nbformat.write(content, notebook)
    notice = "This build left out this chapter's code, figures and results. Build without `--chapter` to see them."
    add_under_title(notebook, f"```{{note}}\n{notice}\n```")


def tidy(notebook: Path) -> None:
    """Makes a page of one that has run. Its opening figure moves up, to just under its answer."""
    content = nbformat.read(notebook, 4)
    content.cells = [cell for cell in content.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    for key in ("papermill", "widgets"):  # this machine's paths, and state that a static page cannot use
        content.metadata.pop(key, None)
    for cell in [each for each in content.cells if "opening-figure" in each.metadata.get("tags", ())]:
        # It needs some source, since MyST-NB drops an empty cell with its outputs.
        figure = nbformat.v4.new_code_cell("pass", outputs=cell.outputs, metadata={"tags": ["remove-input"]})
        content.cells.insert(1, figure)
        cell.outputs = []
    nbformat.write(content, notebook)
