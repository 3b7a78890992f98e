"""Figures of any records, in the book's style. Each shows in a notebook, and has `.save("name.pdf")`."""

from helpers.plots.drawing import Drawing
from helpers.plots.effects import forest
from helpers.plots.notes import about
from helpers.plots.training import tracked

__all__ = ["Drawing", "about", "forest", "tracked"]
