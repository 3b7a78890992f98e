"""Where things are kept, and writes that either happen whole or not at all."""

import gzip
import hashlib
import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from helpers.common.checks import InputError


class DamagedError(Exception):
    """A stored file does not match its checksum."""


def home() -> Path:
    """The folder of the store and the data cache."""
    return Path(os.environ.get("ROBUSTBOOK_HOME") or "~/.cache/robustbook").expanduser().absolute()


def read_text(path: Path, errors: str = "strict") -> str:
    """Unicode text, as editors and spreadsheets save it. A name that ends in .gz says that it is compressed."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return content.decode(json.detect_encoding(content), errors)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8, so its letters could be read in several ways. "
            "Save the file as UTF-8, which Excel calls “CSV UTF-8”."
        ) from None


def printable(name: str) -> str:
    """A file's name may hold bytes that are no text. They become escapes such as \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def write_atomically(path: Path, content: bytes) -> None:
    """A link stays a link, and a file keeps its permissions."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """So that work is refused before it is done, if it could not be saved."""
    try:
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
        if path.exists():
            path.open("ab").close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def digest(description: object, tensors: Mapping[str, Tensor] | None = None) -> str:
    """A short hash of a JSON value and of the content of some tensors."""
    state = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted((tensors or {}).items()):
        state.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        state.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return state.hexdigest()[:16]


def save_tensors(path: Path, tensors: Mapping[str, Tensor], info: dict | None = None) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"info": json.dumps(info or {}), "checksum": digest(info or {}, tensors)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        info = json.loads(metadata["info"])
        if digest(info, tensors) == metadata["checksum"]:
            return tensors, info
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(path) from error
    raise DamagedError(path)
