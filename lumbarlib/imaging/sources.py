"""The files of a study, in a directory or in a zip archive.

An archive is read in place. No patient file is extracted, so a process that is killed leaves none behind.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO, Literal

from lumbarlib.errors import InputError

MAX_FILES, MAX_BYTES = 20_000, 8 << 30
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ZipMember:
    """A file in an open archive, with the part of `Path`'s interface that the DICOM reader uses.

    `name` and `parent` are indices, because the archive's own names can identify a patient. Members of one directory
    have the same `parent`.
    """

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo
    name: str
    parent: PurePath

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        """Open the member. The buffer serves the parser's short backward seeks, which would restart decompression."""
        return io.BufferedReader(self.archive.open(self.info))  # type: ignore[type-var]


type SourceFile = Path | ZipMember


def compute_checksum(file: SourceFile) -> int:
    """The CRC-32 of a file's content. An archive stores it for each member."""
    if isinstance(file, ZipMember):
        return file.info.CRC
    checksum = 0
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _check_limits(source: Path, file_count: int, byte_count: int = 0) -> None:
    if file_count > MAX_FILES or byte_count > MAX_BYTES:
        raise InputError(f"{source}: more than {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB. Name one study at a time.")


def _list_directory(directory: Path) -> list[SourceFile]:
    files = []
    for path in directory.rglob("*"):
        if path.is_file():
            files.append(path)
            _check_limits(directory, len(files))
    return [*sorted(files)]


def _list_archive(source: Path, archive: zipfile.ZipFile) -> list[SourceFile]:
    entries = [info for info in archive.infolist() if not info.is_dir()]
    _check_limits(source, len(entries), sum(info.file_size for info in entries))
    directory_indices: dict[str, int] = {}
    members: list[SourceFile] = []
    for index, info in enumerate(entries):
        try:
            archive.open(info).close()
        except RuntimeError:
            raise InputError(
                f"{source}: the zip archive is encrypted or has an unsupported compression method. Extract it first."
            ) from None
        except zipfile.BadZipFile, OSError, ValueError:
            pass  # one damaged member: reading its header reports it as a damaged file
        directory_index = directory_indices.setdefault(info.filename.rpartition("/")[0], len(directory_indices))
        members.append(ZipMember(archive, info, str(index), PurePath(str(directory_index))))
    return members


@contextmanager
def open_files(source: Path) -> Iterator[list[SourceFile]]:
    """Yield every file below a directory or in a zip archive. An archive stays open until the context exits."""
    if source.is_dir():
        yield _list_directory(source)
        return
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, OSError, NotImplementedError) as error:
        cause = error.strerror if isinstance(error, OSError) else "its zip directory is missing or damaged"
        raise InputError(f"{source}: neither a folder nor a readable zip file: {cause}.") from None
    with archive:
        yield _list_archive(source, archive)
