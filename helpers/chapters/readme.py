"""The README's findings and its figure. `python -m helpers.chapters.readme` makes them again from the records."""

import re
from pathlib import Path

from helpers.chapters.findings import Finding, findings
from helpers.chapters.notebook import recorded_results
from helpers.chapters.overview import main_figure

FIGURE = Path("book/_static/findings.svg")
_BLOCK = re.compile(r"(?<=<!-- findings -->\n).*(?=<!-- end of findings -->)", re.DOTALL)


def _item(number: int, finding: Finding) -> str:
    page = finding.place.partition("#")[0]
    address = "book/errata.md" if page == "verdicts" else f"notebooks/{page}.ipynb"
    return f"{number}. **{finding.headline}** {finding.detail} [Evidence]({address})\n"


def refreshed(readme: str) -> str:
    block = "".join(_item(*numbered) for numbered in enumerate(findings(recorded_results()), 1))
    return _BLOCK.sub(lambda _: block, readme)


if __name__ == "__main__":
    path = Path("README.md")
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
    FIGURE.write_bytes(main_figure(recorded_results()).panels[0].as_file("svg"))
