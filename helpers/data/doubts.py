"""What is suspect in a data set that has loaded, whatever it was read from."""

import itertools
import re
from collections.abc import Iterator

from helpers.data.dataset import Dataset, abridged


def by_number(name: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(^-\d+|\d+)", name))]


def _of_classes(classes: list[str]) -> Iterator[str]:
    if {"-1", "-1.0"} & set(classes):
        yield "The label -1 is read as a class, and shifts the others' numbers. If it means unlabelled, remove those."
    if classes == sorted(classes) != sorted(classes, key=by_number):
        yield (
            f"The classes are in sorted order, as in torchvision, and not in numeric order: {abridged(classes)}. "
            "For numeric order, pad the numbers with zeros."
        )
    for _, group in itertools.groupby(sorted(classes, key=str.casefold), str.casefold):
        if len(spellings := list(group)) > 1:
            yield f"{' and '.join(spellings)} differ only in letter case, but are read as separate classes."
            break


def _missing_classes(dataset: Dataset) -> Iterator[str]:
    if dataset.split_on_load:
        return
    for name, part in dataset.parts.items():
        present = set(part.labels.tolist())
        if missing := [each for label, each in enumerate(dataset.classes) if label not in present]:
            yield f"{name} has no images of {len(missing)} of the {len(dataset.classes)} classes: {abridged(missing)}."


def _shared_images(dataset: Dataset) -> Iterator[str]:
    hashes = {name: [hash(image.tobytes()) for image in part.pixels.numpy()] for name, part in dataset.parts.items()}
    for first, second in itertools.combinations(hashes, 2):
        known = set(hashes[first])
        if count := sum(each in known for each in hashes[second]):
            yield (
                f"Some images are in both {first} and {second} ({count:,} of the {len(hashes[second]):,} in {second}). "
                "Such duplicates flatter a model that was trained on one and is tested on the other."
            )


def doubts(dataset: Dataset) -> Iterator[str]:
    yield from _of_classes(dataset.classes)
    yield from _missing_classes(dataset)
    yield from _shared_images(dataset)
    for name, part in dataset.parts.items():
        if len(part) and (brightest := int(part.pixels.max())) < 64:
            yield f"{name} is nearly black: its brightest pixel is {brightest} of 255. Check its range and bit depth."
            break
