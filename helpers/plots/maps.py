"""Figures of a grid of numbers, from records with `method`, `metric` and `value`: corruptions, and loss surfaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LogNorm

from helpers.data.corruptions import CORRUPTIONS, SEVERITIES
from helpers.measure.surface import FILTER_LENGTH, PAPER_LENGTH
from helpers.plots.drawing import Drawing, wrapped
from helpers.study.measures.errors import CORRUPTION_CELL
from helpers.study.measures.flatness import SURFACE

PLANES = {
    "random": ("random directions", PAPER_LENGTH, "in weight space"),
    "filter": ("filter-normalised directions", FILTER_LENGTH, "of each filter's norm"),
}
RISES = np.geomspace(0.001, 10, 13)  # the same in every figure, so that any two can be compared


def corruption_errors(records: pd.DataFrame, method: str) -> np.ndarray:
    """Shaped (corruptions, severities), in per cent, and averaged over the method's runs."""
    means = records[records.method == method].groupby("metric").value.mean()
    cells = [CORRUPTION_CELL.at(corruption=name, severity=level).name for name in CORRUPTIONS for level in SEVERITIES]
    return 100 * means.reindex(cells).to_numpy(float).reshape(len(CORRUPTIONS), -1)


def _draw_map(
    drawing: Drawing, errors: np.ndarray, columns: Sequence, title: str, height: float, **colours: Any
) -> None:
    with drawing.panel(f"{title}, for each corruption", height, title=title) as axes:
        labels = {"xticklabels": columns, "yticklabels": [name.replace("_", " ") for name in CORRUPTIONS]}
        figures = {"annot": True, "fmt": ".0f", "annot_kws": {"size": 7.5}}
        sns.heatmap(errors.round() + 0.0, ax=axes, cbar=False, **labels, **figures, **colours)


def draw_corruptions(drawing: Drawing, records: pd.DataFrame, base: str, others: Sequence[str]) -> str:
    """One method's errors, and the others' changes from them. It returns what a caption should say of the colours."""
    errors = corruption_errors(records, base)
    title = f"{wrapped(base, 30)}: error (%)\nby severity"
    _draw_map(drawing, errors, SEVERITIES, title, 3.5, cmap="rocket_r", vmin=0, vmax=100)
    if not others:
        return ""
    changes = np.stack([(corruption_errors(records, method) - errors).mean(1) for method in others], 1)
    reach = max(1, np.abs(changes).max())
    labels = list(map(wrapped, others))
    _draw_map(drawing, changes, labels, "Change in error (points)", 4.3, cmap="vlag", vmin=-reach, vmax=reach)
    return f"The second map averages the severities, and blue is less error than {base}."


def _rise(rows: pd.DataFrame) -> np.ndarray:
    """The loss less that at the centre. Without this, a network that fits less well would look flatter."""
    places = rows.astype({"down": int, "across": int})
    loss = places.pivot(index="down", columns="across", values="value").to_numpy(float)
    middle = slice((len(loss) - 1) // 2, len(loss) // 2 + 1)  # an even grid has four points around its centre
    return np.nan_to_num(loss - loss[middle, middle].mean(), nan=np.inf)


def _draw_plane(drawing: Drawing, rises: Mapping[str, np.ndarray], plane: str) -> None:
    """The axes are described once and have no ticks, which leaves the whole width to the tiles."""
    title, reach, unit = PLANES[plane]
    across = min(2, len(rises))
    down = math.ceil(len(rises) / across)
    with drawing.panel(f"The rise in loss along {title}, for {', '.join(rises)}", 1.2 + 2.05 * down) as frame:
        figure = frame.figure
        frame.remove()
        grid = [figure.add_subplot(down, across, place + 1) for place in range(len(rises))]
        for axes, (label, rise) in zip(grid, rises.items(), strict=True):
            heights = rise.clip(RISES[0] / 2, 2 * RISES[-1])
            contours = axes.contourf(heights, RISES, cmap="viridis", norm=LogNorm(), extend="both")
            contours.set_edgecolor("face")  # or a vector figure shows seams between the bands
            axes.set_title(wrapped(label, 48 // across), fontsize=8.5, pad=3)
            axes.set_aspect("equal")
            axes.set_axis_off()
        figure.suptitle(f"Rise in loss along {title}\nEach side spans ±{reach:g} {unit}", fontsize=9.5)
        label = "Loss above the centre's"
        figure.colorbar(contours, ax=grid, location="bottom", label=label, ticks=RISES[::3], format="%g", pad=0.02)


def draw_surfaces(drawing: Drawing, records: pd.DataFrame) -> None:
    """A tile for each method's first run. It draws nothing if the records hold no surfaces."""
    surfaces = SURFACE.select(records).drop_duplicates(["method", "metric"])
    for plane, rows in surfaces.groupby("plane", sort=False):
        _draw_plane(drawing, {method: _rise(own) for method, own in rows.groupby("method", sort=False)}, plane)
