"""The store: weights and results under their keys, each file checksummed and written atomically.

book/manual/store.md describes the format.
"""

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from helpers.common import files
from helpers.common.checks import InputError
from helpers.common.terminal import say
from helpers.study.metrics import Row

FORMAT = 1


@dataclass(frozen=True)
class Result:
    """One measurement of one run: its rows, or the reason that it has none."""

    rows: list[Row] = field(default_factory=list)
    provenance: dict[str, str] = field(default_factory=dict)
    failure: str = ""


@functools.cache
def _say_once(path: Path, changed_at: int) -> None:
    say(f"{path} is damaged; it will be made again when it is needed.")


def _damaged(path: Path) -> None:
    _say_once(path, path.stat().st_mtime_ns)


class Store:
    """Reading it writes nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or files.home() / "store"
        if (found := self._format() or FORMAT) > FORMAT:
            raise InputError(
                f"The store {self.folder} has format {found}, and this release reads up to format {FORMAT}. "
                "Upgrade robustbook, or set ROBUSTBOOK_HOME to another folder."
            )

    def _format(self) -> int | None:
        marker = self.folder / "format.json"
        try:
            return int(json.loads(marker.read_bytes())["format"])
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            _damaged(marker)
            return None

    def create(self) -> None:
        if self._format() is None:
            files.write_atomically(self.folder / "format.json", json.dumps({"format": FORMAT}).encode())

    def _path(self, run: str, name: str = "") -> Path:
        return self.folder / "runs" / run / name

    def runs(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("runs/r*"))

    def measurements(self, run: str) -> list[str]:
        return sorted(path.stem for path in self._path(run).glob("[!.]*-*.json"))

    def has(self, run: str, kind: str) -> bool:
        return self._path(run, f"{kind}.safetensors").exists()

    def lock(self, run: str) -> FileLock:
        """The operating system frees it when its holder dies."""
        self._path(run).mkdir(parents=True, exist_ok=True)
        return FileLock(self._path(run, "lock"))

    def sweep(self, run: str) -> None:
        """Removes the drafts of a writer that was killed. Call it while holding the lock."""
        for draft in self._path(run).glob(".*.tmp"):
            draft.unlink(missing_ok=True)

    def _json(self, run: str, name: str) -> dict | None:
        path = self._path(run, f"{name}.json")
        try:
            content = json.loads(path.read_bytes())
            if content.pop("checksum") == files.digest(content):
                return content
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        _damaged(path)
        return None

    def _put_json(self, run: str, name: str, content: dict) -> None:
        checked = content | {"checksum": files.digest(content)}
        files.write_atomically(self._path(run, f"{name}.json"), json.dumps(checked).encode())

    def result(self, run: str, measurement: str) -> Result | None:
        if (content := self._json(run, measurement)) is None:
            return None
        return Result([Row(*row) for row in content["rows"]], content["provenance"], content["failure"])

    def put_result(self, run: str, measurement: str, result: Result) -> None:
        self._put_json(run, measurement, vars(result))

    def is_done(self, run: str, measurement: str) -> bool:
        """A failure does not count, so the next study tries again."""
        result = self.result(run, measurement)
        return result is not None and not result.failure

    def names(self, run: str) -> dict | None:
        """What a run's key leaves out: the names of its data, method and model."""
        return self._json(run, "names")

    def put_names(self, run: str, names: dict) -> None:
        self._put_json(run, "names", names)

    def tensors(self, run: str, kind: str) -> tuple[dict[str, Tensor], dict] | None:
        """A run's `weights`, its `checkpoint`, or a snapshot such as `snapshot100`."""
        path = self._path(run, f"{kind}.safetensors")
        try:
            return files.load_tensors(path)
        except FileNotFoundError:
            return None
        except files.DamagedError:
            _damaged(path)
            return None

    def put_tensors(self, run: str, kind: str, tensors: dict[str, Tensor], info: dict) -> None:
        files.save_tensors(self._path(run, f"{kind}.safetensors"), tensors, info)

    def discard(self, run: str, pattern: str) -> None:
        for path in self._path(run).glob(f"{pattern}.safetensors"):
            path.unlink()
