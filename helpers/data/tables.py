"""Labels from a metadata.csv or metadata.jsonl, as Hugging Face's image folders have them."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from helpers.common.checks import InputError
from helpers.common.files import read_text
from helpers.data import folders
from helpers.data.catalogue import squashed
from helpers.data.dataset import abridged
from helpers.data.folders import Classes, Folder, Listing
from helpers.data.image_files import is_image
from helpers.data.labels import MOST_CLASSES
from helpers.data.split_names import TEST, TRAIN, split_word

# The names of a column, without case or punctuation. The later ones count only if the first is absent.
FILE = ("filename", "file", "filepath", "path", "image", "imagepath")
LABEL = ("label", "labels", "class", "classname", "category", "target")
NO_LABEL = ("", "nan", "na", "n/a", "#n/a", "null")


class Row(NamedTuple):
    table: Path
    label: str
    split: str


def _columns(table: Path) -> list[list[str]]:
    """Each as its heading and then its cells."""
    import pandas as pd

    text = io.StringIO(unicodedata.normalize("NFC", read_text(table)).strip(), newline=None)
    try:
        if table.suffix == ".jsonl":
            cells = pd.read_json(text, lines=True, dtype=False).T.reset_index().T
        else:
            cells = pd.read_csv(text, sep=None, engine="python", header=None, dtype=str, keep_default_na=False)
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {table} as a table with its headings in the first line: {error}") from error
    rows = ([str(cell).strip() for cell in row] for row in cells.fillna("").to_numpy().tolist())
    return list(map(list, zip(*filter(any, rows), strict=True)))


def _column(table: Path, columns: list[list[str]], names: tuple[str, ...]) -> list[str] | None:
    found = [each for each in columns if squashed(each[0]) == names[0]]
    found = found or [each for each in columns if squashed(each[0]) in names]
    if len(found) > 1:
        raise InputError(f"{table} has the columns {' and '.join(each[0] for each in found)}. Rename all but one.")
    return found[0][1:] if found else None


def _key(path: str | Path) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(path))


def _has_own_classes(columns: list[list[str]], in_folders: list[str | None]) -> bool:
    """Whether some column could be the labels, and none repeats the class folders."""
    repeated = [cells for _, *cells in columns if 1 < len(set(cells)) <= len(cells) / 2]
    pairs = (set(zip(cells, in_folders, strict=True)) for cells in repeated)
    return bool(repeated) and not any(len(set(in_folders)) == len(each) == len(dict(each)) for each in pairs)


def _rows(table: Path, root: Path, folder_of: dict[str, str]) -> Iterator[tuple[str, Row]]:
    """With each picture's path. There are none if the table is about something else, such as captions."""
    columns = _columns(table)
    files, labels, splits = (_column(table, columns, names) for names in (FILE, LABEL, ("split",)))
    paths = [_key(table.parent / file.replace("\\", "/")) for file in files or ()]
    if not (files and labels):
        if files:
            may_label = _has_own_classes(columns, list(map(folder_of.get, paths)))
        else:
            may_label = bool(labels) or any(is_image(cell) for column in columns for cell in column)
        if may_label or not folder_of:
            raise InputError(
                f"{table} needs the columns file_name and label, with a row for each picture, but its first line has "
                f"{abridged([each[0] for each in columns])}. If folders give the classes, rename the table."
            )
        return
    for index, (path, label) in enumerate(zip(paths, labels, strict=True)):
        if not files[index]:
            raise InputError(f"{table} has no file_name in row {index + 1} below its headings.")
        if not Path(path).is_relative_to(_key(root)):
            raise InputError(f"{table} names {files[index]}, which lies outside {root}.")
        places = [splits[index]] if splits else Path(path).relative_to(_key(root)).parts[:-1]
        split = next(filter(split_word, places), splits[index] if splits else "")
        yield path, Row(table, re.sub(r"^(-?\d+)\.0+$", r"\1", label), split)


def _check(rows: dict[str, Row], pictures: dict[str, str]) -> None:
    has_splits = any(row.split for row in rows.values())
    for path, row in rows.items():
        if path not in pictures:
            raise InputError(f"{row.table} names {path}, which is no picture. Supply it, or remove its row.")
        if row.label.lower() in NO_LABEL or re.fullmatch(r"[\[{].*|-?\d*[.,]\d+", row.label):
            raise InputError(f"{row.table} gives {path} the label {row.label!r}. It needs one name or whole number.")
        if has_splits and not split_word(row.split):
            raise InputError(f"{row.table} puts {path} in no training or test split, though the data has splits.")
    if unlisted := [path for path in pictures if path not in rows]:
        raise InputError(
            f"No row of {next(iter(rows.values())).table.name} labels {len(unlisted):,} of the pictures: "
            f"{abridged(unlisted, 4)}. Add their rows, or move them out."
        )


def _numbers(labels: set[str]) -> list[str] | None:
    """Whole numbers stay the indices of a model's outputs, as in torch."""
    if not (labels and all(map(str.isdecimal, labels))):
        return None
    largest = max(map(int, labels))
    return (
        list(map(str, range(largest + 1))) if largest < MOST_CLASSES else list(map(str, sorted(set(map(int, labels)))))
    )


def _listing(top: Folder, rows: dict[str, Row]) -> Listing:
    pictures = {_key(path): path for path in top.pictures}
    _check(rows, pictures)
    unlabelled = [path for key, path in pictures.items() if rows[key].label == "-1"]
    order = _numbers({row.label for row in rows.values()} - {"-1"})
    by_split: dict[str, Classes] = {}
    for key, path in pictures.items():
        if (label := rows[key].label) != "-1":
            label = str(int(label)) if order else label
            word = split_word(rows[key].split)
            by_split.setdefault("train" if word in TRAIN else word, {}).setdefault(label, []).append(path)
    tests = [word for word in TEST if word in by_split]
    used = [word for word in ("", "train", *tests[:1]) if word in by_split]
    parts = dict(zip(("train", "test"), map(by_split.__getitem__, used), strict=False))
    if strangers := [name for name in parts.get("test", ()) if name not in parts["train"]]:
        raise InputError(f"The {used[1]} split of {top.path} has the class {strangers[0]!r}, with no training images.")
    if not parts:
        raise InputError(f"Every picture of {top.path} has the label -1, which means that it has none.")
    tables = abridged(sorted({str(row.table.relative_to(top.path)) for row in rows.values()}))
    layout = f"the labels in {tables}" + (f" (not used: {', '.join(tests[1:])})" if tests[1:] else "")
    return Listing(top.path, layout, parts, unlabelled, order)


def _repeats(rows: dict[str, Row], folder_of: dict[str, str], listing: Listing) -> bool:
    """Whether the rows say nothing else than the folders: the same classes, by name or number, and no other split."""
    numbers = {name: str(number) for number, name in enumerate(listing.classes)}
    found = [(row, folder_of[path], Path(path).parts) for path, row in rows.items() if path in folder_of]
    numbered = list(filter(str.isdecimal, listing.classes))
    by_name = all(row.label == name for row, name, _ in found) and numbered == sorted(numbered, key=int)
    by_number = all(row.label == numbers[name] for row, name, _ in found)
    return not rows or (bool(found) and (by_name or by_number) and all(row.split in ("", *at) for row, _, at in found))


def survey(top: Folder) -> Listing:
    """The tables give the classes, unless they have no labels or only repeat those of class folders."""
    by_folders = None
    with suppress(InputError):
        by_folders = folders.survey(top)
    classes = by_folders.classes if by_folders else []
    parts = by_folders.parts.values() if by_folders and len(classes) > 1 else ()
    folder_of = {_key(path): name for part in parts for name, paths in part.items() for path in paths}
    rows: dict[str, Row] = {}
    for path, row in (each for table in top.tables for each in _rows(table, top.path, folder_of)):
        if (first := rows.setdefault(path, row))[1:] != row[1:]:
            raise InputError(f"{row.table} gives {path} a second label or split: {row[1:]} after {first[1:]}.")
    if by_folders and folder_of and _repeats(rows, folder_of, by_folders):
        return replace(by_folders, layout=f"{by_folders.layout} (not used: {top.tables[0].name})")
    return _listing(top, rows)
