"""One study's slices, by the series and instance number that a cohort's points give."""

import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from lumbarlib.imaging.dicom import UnreadableSlice, count_frames, read_file
from lumbarlib.imaging.header import Header, Located, read_series_headers
from lumbarlib.imaging.instances import number_instances, parse_file_number
from lumbarlib.imaging.sources import SourceFile
from lumbarlib.imaging.study import open_study

_MAX_SINGLE_FRAME_SIZE_RATIO = 1.5  # between two single-frame files of one series


class RsnaImages:
    """A directory for each series, named by its id. See `imaging.instances` for the numbers of its frames."""

    def __init__(self, source: Path) -> None:
        self.directory = source
        self._headers: dict[str, list[Header]] = {}
        self._single_frame_bytes: dict[str, int] = {}

    def _is_multi_frame(self, series_id: str, path: Path) -> bool:
        """False for an unreadable file, so that decoding it reports the damage.

        Parsing each header would slow crop extraction by half, so a file that is about as large as a single-frame
        file of its series is not parsed.
        """
        byte_count = path.stat().st_size
        if byte_count < _MAX_SINGLE_FRAME_SIZE_RATIO * self._single_frame_bytes.get(series_id, 0):
            return False
        with suppress(UnreadableSlice):
            if count_frames(read_file(path, pixels=False)) > 1:
                return True
            self._single_frame_bytes[series_id] = byte_count
        return False

    def _get_headers(self, series_id: str) -> list[Header]:
        if series_id not in self._headers:
            self._headers[series_id] = read_series_headers(self.directory / series_id)
        return self._headers[series_id]

    def slices(self, series_id: str) -> list[Located]:
        return [located for header in self._get_headers(series_id) for located in header.located()]

    def file_of(self, series_id: str, instance: int) -> tuple[SourceFile, int]:
        """The file and the frame in it. Raises `FileNotFoundError` unless the number refers to exactly one frame."""
        path = self.directory / series_id / f"{instance}.dcm"
        if path.is_file() and not self._is_multi_frame(series_id, path):
            return path, 0  # the common case needs no other file's header
        headers = self._get_headers(series_id)
        if match := number_instances(headers).get(instance):
            return match.header.path, match.frame
        if any(header.instance == instance and parse_file_number(header) is None for header in headers):
            raise FileNotFoundError(f"series {series_id} has several images with instance number {instance}")
        raise FileNotFoundError(f"series {series_id} has no instance {instance}")


class ExportedImages:
    """A folder or zip as a PACS exports it. Series and their slices are numbered from 1, as `open_study` lists them.

    A zip stays open for as long as this object lives.
    """

    def __init__(self, source: Path) -> None:
        opened = ExitStack()
        self.study = opened.enter_context(open_study(source))
        weakref.finalize(self, opened.close)

    def slices(self, series_id: str) -> list[Located]:
        return self.study.series[int(series_id) - 1].slices

    def file_of(self, series_id: str, instance: int) -> tuple[SourceFile, int]:
        found = self.slices(series_id)[instance - 1]
        return found.path, found.frame


StudyImages = RsnaImages | ExportedImages
