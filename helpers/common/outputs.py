"""A command's folder of results. Only what an earlier command wrote there, and nobody has changed, is ever replaced."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from helpers.common.files import write_atomically
from helpers.common.terminal import say


def spare_name(path: Path) -> Path:
    """NAME.replaced-1.csv, or the first such name that is free."""
    names = (path.with_name(f"{path.stem}.replaced-{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def publish(folder: Path, contents: Mapping[str, bytes], kind: str) -> None:
    """Writes the files, by their names within `folder`, and removes those that only the last of this `kind` made."""
    manifest = folder / f".robustbook-{kind}.json"  # the checksum of each file that was written
    last: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        last = dict(json.loads(manifest.read_bytes()))
    inside = {name: path for name in last if (path := folder / name).resolve().is_relative_to(folder.resolve())}
    ours = {name for name, path in inside.items() if path.is_file() and _checksum(path.read_bytes()) == last[name]}
    for name, content in contents.items():
        path = folder / name
        if path.is_file() and path.read_bytes() == content:
            continue
        if path.exists() and name not in ours:
            say(f"Moved {path} to {path.rename(spare_name(path))}, since it is not as this command left it.")
        write_atomically(path, content)
    for name in ours - contents.keys():
        (folder / name).unlink()
    write_atomically(manifest, json.dumps({name: _checksum(content) for name, content in contents.items()}).encode())
