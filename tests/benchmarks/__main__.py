"""`make bench`. Every figure is a ratio measured in this one run; book/manual/benchmarks.md gives the method."""

import argparse
import os
import tempfile
from unittest import mock

from tests.benchmarks import images, measures, studies

SECTIONS = {
    "augment": images.augmentations,
    "epoch": images.epochs,
    "step": images.deep_step,
    "corrupt": images.corruptions,
    "agreement": images.agreement,
    "flatness": measures.flatness,
    "attack": measures.attacks,
    "distance": measures.distances,
    "memory": measures.memory,
    "track": studies.tracking,
    "jobs": studies.jobs,
    "growth": studies.growth,
    "records": studies.reading,
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--tiny", action="store_true", help="only show that each section runs; the figures mean nothing"
    )
    parser.add_argument("--model", help="FILE.py:FUNCTION of a trained model (default: a small one on digits)")
    parser.add_argument("--data", default="mnist5k", help="that model's data")
    parser.add_argument("--reference", help="for `agreement`: a CSV of what another generator does to its test images")
    parser.add_argument("--against", default=".", help="for `step`: another checkout, such as a release")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, ROBUSTBOOK_HOME=home):
        for name in options.only:
            for line in SECTIONS[name](options):
                print(line, flush=True)


if __name__ == "__main__":
    main()
