"""The book itself: what a notebook needs for its parameters, and `robustbook build`."""

from helpers.book.papermill import parameters, settings

__all__ = ["parameters", "settings"]
