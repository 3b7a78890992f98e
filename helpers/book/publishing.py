"""Puts a rendered book in place, touching only the files that an earlier build made."""

import json
import shutil
from pathlib import Path

from helpers.common import files
from helpers.common.checks import InputError

MANIFEST = ".robustbook-files.json"


def _made_before(target: Path) -> set[str]:
    try:
        listed = json.loads((target / MANIFEST).read_text())
    except (FileNotFoundError, ValueError):
        return set()
    return {name for name in listed if (target / name).resolve().is_relative_to(target.resolve())}


def check_free(target: Path, names: set[str]) -> None:
    if taken := sorted(name for name in names - _made_before(target) if (target / name).exists()):
        raise InputError(
            f"{target / taken[0]} was not made by this command, and would be overwritten. Choose another --output."
        )


def publish(site: Path, target: Path) -> None:
    """Moves the new book in. It replaces or removes only the files that the manifest says an earlier build made."""
    new = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    old = _made_before(target)
    check_free(target, new)
    files.write_atomically(target / MANIFEST, json.dumps(sorted(new | old)).encode())
    for name in new:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(site / name, target / name)
    for name in old - new:
        (target / name).unlink(missing_ok=True)
    files.write_atomically(target / MANIFEST, json.dumps(sorted(new)).encode())
