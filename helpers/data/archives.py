"""Checks and unpacks a published archive."""

import gzip
import hashlib
import tarfile
import zipfile
import zlib
from pathlib import Path

from helpers.data.catalogue import Archive
from helpers.data.image_files import images_under, subfolders


class WrongArchiveError(Exception):
    """The file is not what its publisher made, so unpacking it again would not help."""


def _extract(file: Path, folder: Path) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(file) as tar:
            tar.extractall(folder, filter="data")


def unpack(archive: Archive, file: Path, folder: Path) -> Path:
    """Unpacks `file` into the new `folder`, and returns the top of the data inside it."""
    with file.open("rb") as content:
        if archive.md5 and hashlib.file_digest(content, "md5").hexdigest() != archive.md5:
            raise WrongArchiveError(f"its MD5 checksum is not {archive.md5}")
    folder.mkdir()
    try:
        _extract(file, folder)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        if archive.md5:  # the checksum has vouched for the file
            raise
        raise WrongArchiveError(f"it is not a whole archive ({error})") from error
    if archive.md5 is None and (count := len(images_under(folder))) != archive.images:
        raise WrongArchiveError(f"it holds {count:,} images instead of {archive.images:,}")
    while len(inside := subfolders(folder)) == 1:
        (folder,) = inside
    return folder
