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
from helpers.data.arrays import MOST_CLASSES
from helpers.data.catalogue import squashed
from helpers.data.dataset import abridged
from helpers.data.folders import TEST, TRAIN, Classes, Folder, Listing, split_word

# The names of a column, without case or punctuation. The later ones count only if the first is absent.
FILE = ("filename", "file", "filepath", "path", "image", "imagepath")
LABEL = ("label", "labels", "class", "classname", "category", "target")
FLOAT = r"-?\d*\.\d+|-?\d+(\.\d+)?[eE][-+]\d\d?"  # as pandas and NumPy may write whole numbers
# Missing values, a spreadsheet's errors, lists, fractions and control characters.
NO_LABEL = rf"|nan|na|#?n/a|null|-?inf|#.+[!?]|[\[{{].*|{FLOAT}|-?\d*,\d+|.*[\x00-\x1f].*"


class Row(NamedTuple):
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


def _rows(table: Path, top: Folder, has_class_folders: bool) -> Iterator[tuple[str, Row]]:
    """With each picture's path. There are none if the table is about something else, such as captions."""
    columns = _columns(table)
    files, labels, splits = (_column(table, columns, names) for names in (FILE, LABEL, ("split",)))
    if not (files and labels):
        may_label = any(1 < len(set(cells)) <= len(cells) / 2 for _, *cells in columns)
        if files and has_class_folders and not may_label:
            return
        raise InputError(
            f"{table} needs the columns file_name and label, with a row for each picture, but its first line has "
            f"{abridged([each[0] for each in columns])}. If folders give the classes, rename the table."
        )
    pictures = {_key(path): path for path in top.pictures}
    for index, (file, cell) in enumerate(zip(files, labels, strict=True)):
        if not (path := pictures.get(_key(table.parent / file.replace("\\", "/")))):
            raise InputError(f"{table}, row {index + 1}: {file!r} is no picture in {top.path}. Mend or remove the row.")
        label = str(int(float(cell))) if re.fullmatch(FLOAT, cell) and float(cell).is_integer() else cell
        if re.fullmatch(NO_LABEL, label, re.IGNORECASE | re.DOTALL):
            raise InputError(f"{table} gives {file} the label {label!r}. It needs one name or whole number.")
        places = [splits[index]] if splits else Path(path).relative_to(top.path).parts[:-1]
        yield path, Row(label, next(filter(split_word, places), splits[index] if splits else ""))


def _strays(rows: dict[str, Row]) -> list[str]:
    """The pictures with a word among numbered classes, if they are too few to be a class of their own."""
    numbers = [row.label for row in rows.values() if row.label.isdecimal()]
    worded = [path for path, row in rows.items() if not row.label.isdecimal() and row.label != "-1"]
    return worded if 2 * len(worded) * len(set(numbers)) < len(numbers) else []


def _listing(top: Folder, rows: dict[str, Row]) -> Listing:
    tables = abridged([str(table.relative_to(top.path)) for table in top.tables])
    if unlisted := [path for path in top.pictures if path not in rows]:
        found = f"{len(unlisted):,} of the pictures: {abridged(unlisted, 4)}"
        raise InputError(f"No row of {tables} labels {found}. Add their rows, or move them out.")
    lost = [path for path in rows if not split_word(rows[path].split)]
    if lost and any(row.split for row in rows.values()):
        raise InputError(f"{tables} gives {lost[0]} the split {rows[lost[0]].split!r}. It needs train or test.")
    if not (labels := {row.label for row in rows.values()} - {"-1"}):
        raise InputError(f"Every picture of {top.path} has the label -1, which means that it has none.")
    if strays := _strays(rows):
        raise InputError(
            f"{tables} gives {strays[0]} the label {rows[strays[0]].label!r}, where nearly all are whole numbers. "
            "Give it a number, or -1 to leave it out."
        )
    order = []
    if all(map(str.isdecimal, labels)):  # whole numbers stay the indices of a model's outputs, as in torch
        numbers = sorted(set(map(int, labels)))
        order = list(map(str, range(numbers[-1] + 1) if numbers[-1] < MOST_CLASSES else numbers))
    splits: dict[str, Classes] = {}
    for path in top.pictures:
        if (label := rows[path].label) != "-1":
            word = split_word(rows[path].split)
            classes = splits.setdefault("train" if word in TRAIN else word, {})
            classes.setdefault(str(int(label)) if order else label, []).append(path)
    tests = [word for word in TEST if word in splits]
    used = [splits[word] for word in ("", "train", *tests[:1]) if word in splits]
    spare = {word: [path for paths in splits[word].values() for path in paths] for word in tests[1:]}
    return Listing(f"the labels in {tables}", dict(zip(("train", "test"), used, strict=False)), spare, order)


def _repeats(rows: dict[str, Row], listing: Listing) -> bool:
    """Whether the rows say nothing else than the folders: the same classes, by name or number, and no other split."""
    folder_of = {path: name for part in listing.parts.values() for name, paths in part.items() for path in paths}
    numbers = {name: str(number) for number, name in enumerate(listing.classes)}
    found = [(row, folder_of[path], Path(path).parts) for path, row in rows.items() if path in folder_of]
    numbered = list(filter(str.isdecimal, listing.classes))
    by_name = all(row.label == name for row, name, _ in found) and numbered == sorted(numbered, key=int)
    by_number = all(row.label == numbers[name] for row, name, _ in found)
    return not rows or (bool(found) and (by_name or by_number) and all(row.split in ("", *at) for row, _, at in found))


def survey(top: Folder) -> Listing:
    """The tables give the classes, unless they have no labels or only repeat those of class folders."""
    by_folders = Listing("", {})
    with suppress(InputError):
        by_folders = folders.survey(top)
    has_class_folders = len(by_folders.classes) > 1
    rows: dict[str, Row] = {}
    for table in top.tables:
        for path, row in _rows(table, top, has_class_folders):
            if rows.setdefault(path, row) != row:
                raise InputError(f"{table} gives {path} a second label or split: {row} after {rows[path]}.")
    if has_class_folders and _repeats(rows, by_folders):
        return replace(by_folders, spare=by_folders.spare | {top.tables[0].name: []})
    return _listing(top, rows)
