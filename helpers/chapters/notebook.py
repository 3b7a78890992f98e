"""What a notebook needs: its parameters, checked, and its results."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from helpers import study
from helpers.analysis.questions import answers
from helpers.analysis.results import RECORDED, Results, by_dataset, whole_seeds
from helpers.chapters import CHAPTERS, SECTIONS
from helpers.chapters.findings import CONCLUSIONS, OPENINGS, Finding, as_html, as_opening, findings
from helpers.chapters.questions import QUESTIONS
from helpers.report import claim_tables, drawing
from helpers.report.answers import opening
from helpers.report.markup import Html, anchor_of, join, note
from helpers.report.scale import rows_link, scale
from helpers.report.side_by_side import of_source
from helpers.study import csv_file, plan, profile
from helpers.study.settings import READERS, as_list
from helpers.training.hardware import find_device

PARAMETERS = {"profile", "records", *READERS}


def _assigned(cell: str) -> set[str]:
    with suppress(SyntaxError):  # the history holds cells that never ran
        statements = (each for each in ast.parse(cell).body if isinstance(each, ast.Assign | ast.AnnAssign))
        names = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return set()


def notebook_parameters(namespace: Mapping) -> dict[str, object]:
    """All that is assigned in any cell that assigns a parameter, less what is left at None.

    The names are read from the cells because papermill only warns of a misspelt one.
    """
    own: set[str] = set()
    others = set() if "In" in namespace else set(PARAMETERS)  # a notebook exported as a script has no cells
    for cell in namespace.get("In", ()):
        names = _assigned(cell)
        if cell.startswith("# Parameters\n"):  # papermill's
            others |= names
        elif "profile" in names or cell.startswith("# Parameters"):
            own = names  # run again, the notebook's own cell starts afresh
        elif names & PARAMETERS:
            others |= names & PARAMETERS
    return {name: namespace[name] for name in sorted(own | others) if namespace.get(name) is not None}


def recorded_results() -> list[Results]:
    return by_dataset(whole_seeds(study.recorded()), RECORDED)


@cache
def _openings() -> list[Finding]:
    return findings(recorded_results(), OPENINGS)


def answer(results: Sequence[Results], section: str) -> Html:
    """The recorded study's answer: to any of the ten questions that the section asks, and then its finding."""
    if not (recorded := of_source(results, RECORDED)):
        return Html("")
    anchor = f"#{anchor_of(section)}"
    asked = (opening(each, answers(QUESTIONS, recorded)) for each in QUESTIONS if each.place.endswith(anchor))
    return join([*asked, *(as_opening(each) for each in _openings() if each.place.endswith(anchor))])


def show(results: Sequence[Results], section: str) -> Html:
    """A section's answer, and then its claims, for the paper and for each data set."""
    return join([answer(results, section), claim_tables.show(results, section, SECTIONS[section])])


def known(chapter: str) -> Html:
    """The findings that rest on this chapter."""
    found = findings(recorded_results(), CONCLUSIONS)
    return as_html([each for each in found if each.place.startswith(f"{chapter}#")])


def scale_of(records: pd.DataFrame, *plotted: str) -> Html:
    """What goes under a reader's own plot of these metrics."""
    rows = records[records.metric.isin(plotted)]
    return note(" ".join(map(scale, by_dataset(records))), " ", rows_link(rows) if len(rows) else "")


class Chapter:
    """`Chapter(name, globals())`, in the cell after a notebook's parameters."""

    def __init__(self, name: str, namespace: Mapping) -> None:
        parameters = notebook_parameters(namespace)
        files = parameters.pop("records", [])
        self._files = [files] if isinstance(files, str) and Path(files).is_file() else as_list(files)
        self._measures = CHAPTERS[name].MEASURES
        self._profile = str(parameters.pop("profile", "quick"))
        self.parameters = profile.given(parameters).values
        grids = profile.load(self._profile, parameters)
        self.settings = grids[0]
        for settings in grids:
            find_device(settings.device)
        if not self._files:
            plan.check_names(grids, missing=[])

    def records(self) -> pd.DataFrame:
        """Reads the `records` parameter's files, or else trains and measures whatever the store lacks."""
        return self._records.copy()

    def rows_to_plot(self) -> pd.DataFrame:
        """For a reader's own plots, which it also gives the book's style. With no records, the recorded study's."""
        drawing.style_notebook()
        return self.records() if len(self._records) else recorded_results()[0].records

    @cached_property
    def _records(self) -> pd.DataFrame:
        if self._files:
            return csv_file.read(self._files)
        found = study.run(self._profile, only=self._measures, **self.parameters)
        if len(found) and not (found.status == "ok").any():
            raise RuntimeError(f"Every run failed. The first: {found.reason.iloc[0]}")
        return found

    def results(self) -> list[Results]:
        """The recorded study's data sets, and then this build's."""
        return [*recorded_results(), *by_dataset(self.records())]
