"""Open a study as a PACS exports it: a folder or a zip, with any names and stray files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lumbarlib.anatomy import sequence_name
from lumbarlib.errors import InputError, suggestion
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.choice import ORIENTATION, choose_series, is_stand_in, why_none
from lumbarlib.imaging.dicom import NotAnImage, TooLarge, UnreadableSlice
from lumbarlib.imaging.header import PATIENT_TAGS, STUDY_TAGS, Header, read_header
from lumbarlib.imaging.kaggle import listed_series
from lumbarlib.imaging.protocol import LUMBAR
from lumbarlib.imaging.series import Series, find_series
from lumbarlib.imaging.sources import SourceFile, open_files
from lumbarlib.imaging.stack import SagittalStack


@dataclass(frozen=True)
class Study:
    """Every series found, and those chosen for each sequence. Axial T2 can be spread over several series.

    `damaged_files` are the images whose header could not be read, so that their series is not known. `invalid_tags`
    counts the frames that were excluded for a missing or invalid geometry tag, by its keyword.
    """

    series: list[Series]
    chosen: dict[str, list[Series]]
    damaged_files: list[SourceFile]
    invalid_tags: Mapping[str, int]

    @property
    def synthetic(self) -> bool:
        return all(series.synthetic for series in self.series)

    @cached_property
    def acquisitions(self) -> dict[str, Acquisition]:
        return {name: Acquisition([series.slices for series in chosen]) for name, chosen in self.chosen.items()}

    def stack(self, sequence: str, pixel_mm: float) -> SagittalStack:
        """The series chosen for a sagittal sequence, as pictures with pixels of that size."""
        return SagittalStack(self.chosen[sequence][0].slices, self.acquisitions[sequence], pixel_mm)

    def listing(self) -> list[tuple[int, str, str]]:
        """Each series' number, what it is, and the sequence that it is used as."""
        used = {series.number: name for name, chosen in self.chosen.items() for series in chosen}
        return [(series.number, series.describe(), used.get(series.number, "")) for series in self.series]

    def why_missing(self, sequence: str) -> str:
        """Why no series was chosen for a sequence."""
        damaged = f" (damaged files that could not be read: {len(self.damaged_files)})" if self.damaged_files else ""
        excluded = f" ({_describe_invalid_tags(self.invalid_tags)})" if self.invalid_tags else ""
        return why_none(self.series, sequence) + damaged + excluded

    def label_doubts(self, sequence: str) -> list[str]:
        """A sentence for each other body part that a header of a sequence's series names. Mostly there is none."""
        parts = {part for series in self.chosen[sequence] for part in series.protocol.body_parts} - {LUMBAR}
        return [f"a header labels the {sequence} as {part}" for part in sorted(parts)]

    def stand_ins(self, sequence: str) -> list[str]:
        """A sentence for each kind of series that was taken for a sequence for want of the usual one."""
        kinds = {series.protocol.describe() for series in self.chosen[sequence] if is_stand_in(series, sequence)}
        return [f"the series used as {sequence} is not the usual kind ({kind})" for kind in sorted(kinds)]


def _distinct(headers: Sequence[Header], tag: str) -> int:
    """How many values a tag has. One that differs in every file was drawn by an anonymiser, and counts once."""
    values = [header.hashes[tag] for header in headers if tag in header.hashes]
    single_frames = all(len(header.frames) == 1 for header in headers)
    return 1 if single_frames and len(set(values)) == len(values) > 2 else len(set(values))


def _describe_invalid_tags(frame_counts: Mapping[str, int]) -> str:
    return ", ".join(f"images without a valid {keyword}: {count}" for keyword, count in sorted(frame_counts.items()))


def _read_headers(files: Sequence[SourceFile], source: Path) -> tuple[list[Header], list[SourceFile]]:
    """The headers of the images, and the image files whose header cannot be read. Raises if there is no header."""
    headers, damaged, causes = [], [], []
    for path in files:
        try:
            headers.append(read_header(path))
        except NotAnImage:
            continue
        except TooLarge as error:
            raise InputError(f"{source}: an image {error.cause}, which is the limit. Leave it out.") from None
        except UnreadableSlice as error:
            damaged.append(path)
            causes.append(error.cause)
    if not headers:
        detail = f" that can be read: the first file {causes[0]}" if causes else ""
        raise InputError(f"{source}: holds no DICOM image{detail}.")
    return headers, damaged


def _check_single_study(headers: Sequence[Header], source: Path, listed: Mapping[str, str]) -> None:
    """Series that a cohort's table has `listed` under one study are one study, whatever their StudyInstanceUIDs."""
    checks = [(STUDY_TAGS, "studies"), (PATIENT_TAGS, "patients")]
    if listed and all(header.path.parent.name in listed for header in headers):
        checks = checks[1:]
    for tags, things in checks:
        if (count := max(_distinct(headers, tag) for tag in tags)) > 1:
            raise InputError(f"{source}: holds {count} {things}. Name each one's own folder.")


@contextmanager
def open_study(source: str | Path, override: Mapping[str, int] | None = None) -> Iterator[Study]:
    """Read a study's headers. `override` names the series to use for a sequence, by its number in the listing."""
    source = Path(source)
    with open_files(source) as files:
        headers, damaged = _read_headers(files, source)
        invalid_tags = Counter(frame.invalid_tag for header in headers for frame in header.frames if frame.invalid_tag)
        headers = [header for header in headers if any(header.planes)]
        if not headers:
            raise InputError(
                f"{source}: no image has a position, an orientation and a pixel spacing "
                f"({_describe_invalid_tags(invalid_tags)}). Export it again."
            )
        listed = listed_series(source)
        _check_single_study(headers, source, listed)
        series = find_series(headers, listed)
        chosen = choose_series(series)
        for name, number in (override or {}).items():
            if (sequence := sequence_name(name)) not in chosen:
                raise InputError(f"override names the sequence {name!r}. {suggestion(name, chosen)}")
            if not 1 <= number <= len(series) or series[number - 1].orientation != ORIENTATION[sequence]:
                listing = "; ".join(f"{s.number}: {s.describe()}" for s in series)
                raise InputError(f"{source}: series {number} cannot be the {sequence}. It has {listing}.")
            chosen[sequence] = [series[number - 1]]
        yield Study(series, chosen, damaged, invalid_tags)
