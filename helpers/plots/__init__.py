"""Figures of any records, in the book's style. Each shows in a notebook, and has `.save("name.pdf")`."""

from helpers.plots.effects import forest
from helpers.plots.training import tracked

__all__ = ["forest", "tracked"]
