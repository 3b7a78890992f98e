"""From settings to runs, and from runs to records."""

from helpers.study.archive import load_model, read, recorded, stored
from helpers.study.running import run

__all__ = ["load_model", "read", "recorded", "run", "stored"]
