"""Runs first in each process of a build. Python's collector would otherwise take a third of the time of importing."""

import gc

gc.set_threshold(100_000)
