"""Each chapter's links to its own notebook, and to the records."""

import base64
from pathlib import Path

from helpers.report.markup import tag
from helpers.site import notebooks

_RECORDED = "{download}`the recorded study <../book/_generated/recorded.csv.gz>`"
_BUILD = "{download}`this build <../book/_generated/records.csv>`"


def offer(notebook: Path, has_results: bool, has_trained: bool) -> None:
    """Call it before papermill, so that the copy has no outputs, and no paths from this machine."""
    # The link holds the file, because under file:// a browser shows a linked notebook as text and does not save it.
    address = f"data:application/x-ipynb+json;base64,{base64.b64encode(notebook.read_bytes()).decode()}"
    link = tag("a", "Download this chapter’s notebook", href=address, download=notebook.name)
    line = tag("p", link, " to run it wherever robustbook is installed.", class_="notebook-link")
    records = f"Its figures of networks come from the rows of {_RECORDED}{f' and of {_BUILD}' * has_trained}."
    notebooks.add_under_title(notebook, f"{line.source}\n\n{records}" if has_results else line.source)
