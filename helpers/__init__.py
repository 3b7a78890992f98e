"""The code behind the book. The public interface is what the `__all__` of each folder lists."""

import sys

from helpers.moved import Importer

__version__ = "0.3.0"

sys.meta_path.insert(0, Importer())
