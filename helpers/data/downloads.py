"""Published archives: found where the user has them, or else downloaded and checked."""

import os
import shutil
from pathlib import Path

from filelock import FileLock

from helpers.common.checks import InputError
from helpers.common.files import home
from helpers.common.terminal import say
from helpers.data.archives import WrongArchiveError, unpack
from helpers.data.catalogue import Archive, squashed
from helpers.data.image_files import check_link


def data_folders() -> list[Path]:
    """Where users keep data: the folders in ROBUSTBOOK_DATA, then the cache's own."""
    named = [Path(path).expanduser() for path in os.environ.get("ROBUSTBOOK_DATA", "").split(os.pathsep) if path]
    return [folder for folder in (*named, home() / "data") if folder.is_dir()]


def find(*names: str) -> Path | None:
    """The first folder in the data folders that goes by one of `names`."""
    wanted = set(map(squashed, names))
    found = (child for root in data_folders() for child in sorted(root.iterdir()) if squashed(child.name) in wanted)
    return next((child for child in found if check_link(child).is_dir()), None)


def _named(file: str) -> Path | None:
    return next((place / file for place in data_folders() if (place / file).is_file()), None)


def file_at_hand(archive: Archive) -> Path | None:
    return _named(archive.file)


def _download(url: str, target: Path) -> None:
    from helpers.data import transfer

    say(f"Downloading {url}")
    transfer.download(url, target)


def _install(archive: Archive, root: Path) -> Path:
    at_hand = file_at_hand(archive)
    file = at_hand or root / archive.file
    scratch = root / f".{archive.file}.partial"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        if not at_hand:
            _download(archive.url, file)
        folder = unpack(archive, file, scratch).rename(root / archive.folders[0])
    except Exception as error:  # network, disk and archive errors share no base class
        if isinstance(error, WrongArchiveError) and not at_hand:
            file.unlink()
        cause = " ".join(str(error).split()).rstrip(".")
        if file.exists() and not isinstance(error, WrongArchiveError):
            cure = f"The file is kept: try again, or unpack it by hand to {root / archive.folders[0]}"
        else:
            cure = f"Download {archive.url} by hand to {root / archive.file}"
        raise InputError(
            f"Could not use {file if file.exists() else archive.url}: {cause}. {cure}, "
            f"or set ROBUSTBOOK_DATA to the folder that holds {archive.folders[0]}{archive.layout}."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if not at_hand:
        file.unlink()
    return folder


def obtain(archive: Archive) -> Path:
    """The unpacked folder. A download is deleted only once it is unpacked, or if it fails its check."""
    if folder := find(*archive.folders):
        return folder
    root = home() / "data"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f".{archive.file}.lock"):
        return find(*archive.folders) or _install(archive, root)


def single_file(url: str) -> Path:
    """A file that needs no unpacking, from the data folders if one of them has it."""
    target = home() / "data" / url.rpartition("/")[2]
    if found := _named(target.name):
        return found
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if not target.exists():
            try:
                _download(url, target)
            except Exception as error:  # network and disk errors share no base class
                raise InputError(f"Could not download {url}: {error}. Download it by hand to {target}.") from error
    return target
