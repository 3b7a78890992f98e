"""How much of the recorded study has been run, and whether its own seeds pass their gate."""

from collections.abc import Sequence

from helpers.analysis.questions import fit_in_words, missed_gate
from helpers.analysis.results import Results
from helpers.data import catalogue
from helpers.report.markup import Html, table
from helpers.study import profile

PARTS = {"cifar10-subset": "A", "cifar10": "B", "pacs": "C", "cifar100-subset": "D", "tinyimagenet-subset": "D"}


def _gate(results: Results) -> str:
    return f"Missed: {missed}" if (missed := missed_gate(results)) else f"Met: {fit_in_words(results)}"


def progress(study: Sequence[Results]) -> Html:
    recorded = {results.dataset: results for results in study}
    rows = []
    for dataset, part in PARTS.items():
        (settings,) = profile.load("recorded", {"dataset": dataset})
        results = recorded.get(dataset)
        seeds, gate = (len(results.seeds), _gate(results)) if results else (0, "Not run")
        rows.append([f"{part}: {catalogue.title(dataset)}", f"{seeds} of {len(settings.seeds)}", gate])
    return table(["Part", "Seeds recorded", "Its gate, on those seeds"], rows)
