"""Sort a study's frames into series, each of one kind of image in one plane, whatever the files and UIDs are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.header import Frame, Header, Located
from lumbarlib.imaging.protocol import LOCALISER, Protocol

WEIGHTINGS = {SAGITTAL_T1: ("T1",), SAGITTAL_T2: ("T2", "STIR"), AXIAL_T2: ("T2",)}  # that serve each sequence
_MAIN_PLANE_SHARE = 0.7  # with fewer of its images in one plane, a series is a localiser
_SACRAL_TILT_DEG = -35  # a series tilted further throughout runs along the sacrum, not through a disc
_MAX_STACK_OFFSET_MM = 30  # in-plane distance between the centres of two sagittal slices of one stack


@dataclass(frozen=True, eq=False)
class Series:
    """`number` is its place in our listing. No text from its headers is kept, since any of it can name a patient."""

    number: int
    orientation: str
    protocol: Protocol
    echo_ms: float
    synthetic: bool
    slices: list[Located]

    @cached_property
    def centre_mm(self) -> np.ndarray:
        return np.median([found.centre_mm for found in self.slices], axis=0)

    @cached_property
    def places(self) -> set[bytes]:
        return {found.plane.position_key for found in self.slices}

    @property
    def slabs(self) -> int:
        """How many angles its slices lie at."""
        angles: list[Plane] = []
        for found in self.slices:
            if not any(found.plane.is_parallel_to(plane) for plane in angles):
                angles.append(found.plane)
        return len(angles)

    def describe(self) -> str:
        slabs = f" in {self.slabs} slabs" if self.orientation == "axial" and self.slabs > 1 else ""
        rows, columns = self.slices[0].shape
        count = f"{len(self.slices)} slices" if len(self.slices) > 1 else "1 slice"
        return f"{self.orientation}, {self.protocol.describe()}, {count}{slabs}, {columns} × {rows}"


class _Image(NamedTuple):
    header: Header
    frame: Frame
    found: Located


def _grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _by_scanner_series(headers: Sequence[Header]) -> list[list[Header]]:
    """Files by series UID. Those with a UID of their own, as some anonymisers give, go by what else they share."""
    files_with = Counter(header.hashes.get("SeriesInstanceUID") for header in headers)

    def key(header: Header) -> Hashable:
        uid = header.hashes.get("SeriesInstanceUID")
        if uid is not None and (files_with[uid] > 1 or len(header.frames) > 1):
            return uid, header.series_number
        if header.series_number:
            return header.series_number, header.hashes.get("SeriesDescription")
        planes = {plane.orientation for plane in header.planes if plane}
        return header.path.parent, header.hashes.get("SeriesDescription"), header.shape, frozenset(planes)

    return _grouped(headers, key)


def _by_plane(images: list[_Image]) -> tuple[str, list[_Image]]:
    """The plane of a series and its images in that plane, which leaves out a reference image in another."""
    main = max(_grouped(images, lambda image: image.found.plane.orientation), key=len)
    if len(main) < _MAIN_PLANE_SHARE * len(images):
        return "mixed", images
    orientation = main[0].found.plane.orientation
    if orientation == "axial" and all(image.found.plane.tilt_deg < _SACRAL_TILT_DEG for image in main):
        return "coronal", main
    return orientation, main


def _by_contrast(images: list[_Image]) -> list[list[_Image]]:
    """Part the images that a scanner series holds of one place: Dixon's, several echoes, or repeats."""
    parts = []
    for kind in _grouped(images, lambda image: image.frame.protocol):
        if len({image.found.plane.position_key for image in kind}) == len(kind):
            parts.append(kind)
            continue
        for variant in _grouped(kind, lambda image: (round(image.frame.echo_ms), image.frame.variant)):
            variant.sort(key=lambda i: (i.header.acquisition_number, i.header.instance or 0, i.found.frame))
            at_each_place = _grouped(variant, lambda image: image.found.plane.position_key)
            repeats = [(repeat, image) for at_place in at_each_place for repeat, image in enumerate(at_place)]
            parts += [[image for _, image in same] for same in _grouped(repeats, lambda pair: pair[0])]
    return sorted(parts, key=lambda part: (-len(part), part[0].frame.echo_ms, part[0].frame.variant))


def _split_stacks(images: list[_Image]) -> list[list[_Image]]:
    """Group sagittal images by their in-plane position, the largest group first.

    This separates the stations of a whole-spine series, and isolates a slice with a wrong position or pixel spacing.
    """
    stacks: list[list[_Image]] = []
    for image in images:
        for stack in stacks:
            offset_mm = image.found.centre_mm - stack[0].found.centre_mm
            normal = stack[0].found.plane.normal
            if np.linalg.norm(offset_mm - (offset_mm @ normal) * normal) <= _MAX_STACK_OFFSET_MM:
                stack.append(image)
                break
        else:
            stacks.append([image])
    return sorted(stacks, key=lambda stack: (-len(stack), stack[0].found.centre_mm[2]))


def _images(headers: Iterable[Header]) -> list[_Image]:
    """The frames that say where they lie. Of two copies of a file, the first is kept."""
    images: dict[Hashable, _Image] = {}
    for header in headers:
        for found in header.located():
            frame = header.frames[found.frame]
            copy_of = (
                header.hashes.get("SOPInstanceUID"),
                found.frame,
                found.plane.position_key,
                frame.echo_ms,
                frame.variant,
            )
            images.setdefault(copy_of, _Image(header, frame, found))
    return list(images.values())


def _as_listed(protocol: Protocol, sequence: str | None) -> Protocol:
    """A cohort's table of series knows better than a header's description, which RSNA often leaves empty."""
    if sequence not in WEIGHTINGS:
        return protocol
    fitting = WEIGHTINGS[sequence]
    return protocol if protocol.weighting in fitting else replace(protocol, weighting=fitting[0])


def find_series(headers: Sequence[Header], listed: Mapping[str, str]) -> list[Series]:
    """Number the series in the scanner's order. `listed` gives the sequence that some folders hold, by their names.

    Where a scanner series has several sagittal stacks, all but the largest are numbered last, so that they do not
    change the numbers of other series.
    """

    def scanner_order(files: list[Header]) -> tuple[int, str]:
        return files[0].series_number, min(header.hashes.get("SeriesInstanceUID", "") for header in files)

    series: list[Series] = []
    further_stacks: list[Series] = []
    for files in sorted(_by_scanner_series(headers), key=scanner_order):
        if not (images := _images(files)):
            continue
        orientation, images = _by_plane(images)
        for part in _by_contrast(images):
            header, frame, _ = part[0]
            protocol = _as_listed(frame.protocol, listed.get(header.path.parent.name))
            if orientation == "mixed":
                protocol = replace(protocol, unsuitable=LOCALISER)
            is_sagittal_candidate = orientation == "sagittal" and not protocol.unsuitable
            for index, stack in enumerate(_split_stacks(part) if is_sagittal_candidate else [part]):
                slices = sorted((image.found for image in stack), key=lambda found: tuple(found.centre_mm))
                synthetic = all(image.header.synthetic for image in stack)
                unnumbered = Series(0, orientation, protocol, frame.echo_ms, synthetic, slices)
                (further_stacks if index else series).append(unnumbered)
    return [replace(one, number=number) for number, one in enumerate(series + further_stacks, 1)]
