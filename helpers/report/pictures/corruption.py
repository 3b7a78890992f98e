"""Error by corruption and severity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import seaborn as sns

from helpers.data.corruptions import CORRUPTIONS, SEVERITIES
from helpers.report.columns import for_each_dataset
from helpers.report.drawing import Drawing, wrapped
from helpers.report.markup import Html
from helpers.report.results import Results
from helpers.report.verdicts import without_additions


def _draw_map(
    drawing: Drawing, errors: np.ndarray, columns: Sequence, title: str, height: float, **colours: Any
) -> None:
    with drawing.panel(f"{title}, for each corruption", height, title=title) as axes:
        labels = {"xticklabels": columns, "yticklabels": [name.replace("_", " ") for name in CORRUPTIONS]}
        figures = {"annot": True, "fmt": ".0f", "annot_kws": {"size": 7.5}}
        sns.heatmap(errors.round() + 0.0, ax=axes, cbar=False, **labels, **figures, **colours)


def draw_corruption_map(drawing: Drawing, errors: np.ndarray, title: str) -> None:
    """`errors` is (15, 5), in per cent."""
    _draw_map(drawing, errors, SEVERITIES, f"{title}\nby severity", 3.5, cmap="rocket_r", vmin=0, vmax=100)


@for_each_dataset
def corruption_map(results: Results) -> Html | None:
    def errors(method: str) -> np.ndarray:
        cells = ((f"corruption_error/{name}/{level}" for level in SEVERITIES) for name in CORRUPTIONS)
        least = results.smoothings[0]
        return 100 * np.array(
            [[results.values(cell, method, least).to_numpy().mean() for cell in row] for row in cells]
        )

    maps = {method: found for method in results.labels if np.isfinite(found := errors(method)).all()}
    if not maps:
        return None
    base, drawing = "erm" if "erm" in maps else next(iter(maps)), Drawing()
    draw_corruption_map(drawing, maps[base], f"{results.labels[base]}: error (%)")
    caption = "Means over seeds."
    if others := without_additions([method for method in maps if method != base]):
        changes = np.stack([(maps[method] - maps[base]).mean(1) for method in others], 1)
        reach, labels = max(1, np.abs(changes).max()), [wrapped(results.labels[method]) for method in others]
        _draw_map(drawing, changes, labels, "Change (points)", 4.3, cmap="vlag", vmin=-reach, vmax=reach)
        caption += f" The second map averages the severities, and blue is less error than {results.labels[base]}."
    return drawing.captioned(f"{caption} {results.scale('corruption_error')}").html()
