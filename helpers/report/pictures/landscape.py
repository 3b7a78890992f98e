"""The loss around the trained weights, and what rescaling them does to flatness."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from helpers.measure.surface import FILTER_LENGTH, PAPER_LENGTH
from helpers.report.columns import for_each_dataset
from helpers.report.drawing import Drawing, wrapped
from helpers.report.intervals import number
from helpers.report.markup import Html, join, note, table
from helpers.report.results import Results, first_run
from helpers.report.verdicts import FLATNESS, without_additions

PLANES = {
    "random": ("random directions", PAPER_LENGTH, "distance in weight space"),
    "filter": ("filter-normalised directions", FILTER_LENGTH, "step, as a share of each filter"),
}


def draw_surfaces(drawing: Drawing, losses: Mapping[str, np.ndarray], plane: str, levels: np.ndarray) -> None:
    """Small multiples on one logarithmic colour scale."""
    title, reach, unit = PLANES[plane]
    across = min(2, len(losses)) if len(losses) <= 4 else 3
    down = math.ceil(len(losses) / across)
    with drawing.panel(f"Contours of the loss along {title}", 1.6 + (1.55 if across < 3 else 1.25) * down) as frame:
        figure = frame.figure
        frame.remove()
        grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, (label, loss) in zip(grid, losses.items(), strict=False):
            places = np.linspace(-reach, reach, len(loss))
            heights = np.log10(np.nan_to_num(loss, nan=np.inf).clip(1e-12)).clip(levels[0], levels[-1])
            contours = axes.contourf(places, places, heights, levels, cmap="viridis")
            axes.set_title(wrapped(label, 42 // across), fontsize=8)
            axes.locator_params(nbins=3)
        for axes in grid[len(losses) :]:
            axes.remove()
        figure.suptitle(title.capitalize())
        powers = np.arange(levels[0], levels[-1] + 1)
        bar = figure.colorbar(
            contours, ax=grid[: len(losses)], location="bottom", label=f"training loss (axes: {unit})"
        )
        bar.set_ticks(powers.tolist(), labels=[f"{10**power:g}" for power in powers])


def surface_levels(losses: Sequence[np.ndarray]) -> np.ndarray:
    heights = np.log10(np.nan_to_num(np.array(losses), nan=1e3).clip(1e-4, 1e3))
    low = math.floor(heights.min())
    return np.linspace(low, max(low + 1, math.ceil(heights.max())), 19)


def as_grid(values: pd.Series) -> np.ndarray:
    order = sorted(values.index, key=lambda place: [int(part) for part in place.split("/")[-2:]])
    return values[order].to_numpy().reshape(math.isqrt(len(values)), -1)


@for_each_dataset
def surfaces(results: Results) -> Html | None:
    planes = {
        plane: {
            results.labels[method]: as_grid(values)
            for method in without_additions(list(results.labels))
            if len(values := results.picture(f"surface/{plane}", method))
        }
        for plane in PLANES
    }
    if not all(planes.values()):
        return None
    drawing, levels = Drawing(), surface_levels([loss for plane in planes.values() for loss in plane.values()])
    for plane, losses in planes.items():
        draw_surfaces(drawing, losses, plane, levels)
    caption = "Figure 3. The first seed's weights are at each centre; a wider dark region is a flatter minimum. "
    return drawing.captioned(caption + results.scale("surface/random/0/0")).html()


@for_each_dataset
def rescaling(results: Results) -> Html | None:
    rows = first_run(results.records[results.records.metric.str.startswith("rescaled/")]).set_index("metric")
    if rows.empty:
        return None
    change = rows.loc["rescaled/logit_change"]
    own = results.records[results.records.run == change.run].set_index("metric").value
    pairs = {label: (own.get(name, math.nan), rows.value[f"rescaled/{name}"]) for name, label in FLATNESS.items()}
    body = [
        [label, number(before), number(after), f"× {after / before:.2f}"] for label, (before, after) in pairs.items()
    ]
    caption = f"{change.method}, rescaled {change.note}. No logit moves by more than {change.value:.1e}."
    return join([table(["Measure", "As trained", "Rescaled", "Ratio"], body), note(caption)])
