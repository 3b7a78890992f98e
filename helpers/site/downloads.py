"""Each chapter's links to its own notebook, and to the records."""

import base64
from pathlib import Path

from helpers.report.markup import tag
from helpers.site import notebooks

_RECORDS = (
    "Its figures of networks come from the rows of {download}`the recorded study <../book/_generated/recorded.csv.gz>`"
    " and of {download}`this build <../book/_generated/records.csv>`."
)


def offer(notebook: Path, has_results: bool) -> None:
    """Call it before papermill, so that the copy has no outputs, and no paths from this machine."""
    # The link holds the file, because under file:// a browser shows a linked notebook as text and does not save it.
    address = f"data:application/x-ipynb+json;base64,{base64.b64encode(notebook.read_bytes()).decode()}"
    link = tag("a", "Download this chapter’s notebook", href=address, download=notebook.name)
    line = tag("p", link, " to run it wherever robustbook is installed.", class_="notebook-link")
    notebooks.add_under_title(notebook, f"{line.source}\n\n{_RECORDS}" if has_results else line.source)
