"""Open DICOM files and decode their pixels. No text from a header is passed on, since it can identify a patient."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels import get_decoder
from pydicom.pixels.common import PhotometricInterpretation

from lumbarlib.imaging.sources import SourceFile
from lumbarlib.imaging.tags import FrameTags, get_integer, get_items, get_value

MAX_PIXELS = 4096 * 4096
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # how a file without a preamble begins
_PIXEL_FORMAT_TAGS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation")
_SYNTAX_OF_ENCODING = {  # by (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class UnreadableSlice(Exception):
    """A slice is missing or damaged. The message holds nothing from the file's header."""

    def __init__(self, path: SourceFile, cause: str) -> None:
        super().__init__(f"{path.name} {cause}")
        self.cause = cause  # without the file's name, which can be a UID


class NotAnImage(UnreadableSlice):
    """The file is something else, such as a DICOMDIR, a report or a viewer."""


class TooLarge(UnreadableSlice):
    """The file is past one of the size limits."""


@dataclass(frozen=True)
class Slice:
    """Stored pixel values (rows, columns), and the line that turns them into brightness.

    `padding` is True at the pixels that are not image data, or None if there are none.
    """

    stored: np.ndarray
    slope: float = 1.0
    intercept: float = 0.0
    inverted: bool = False
    padding: np.ndarray | None = None


@contextmanager
def reading(path: SourceFile) -> Iterator[None]:
    """pydicom's warnings and errors quote header values, so only the kind of failure is passed on."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnreadableSlice, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # a panic in a Rust decoder, such as pylibjpeg-rle, is not an Exception
        raise UnreadableSlice(path, f"cannot be decoded ({type(error).__name__})") from None


def read_file(path: SourceFile, pixels: bool = True) -> Dataset:
    """Parse a file, which may lack the preamble and the meta group."""
    with reading(path), path.open("rb") as file:
        start = file.read(132)
        if start[128:] != b"DICM" and start[:2] not in _FIRST_GROUPS:
            raise NotAnImage(path, "is not a DICOM file")
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[dataset.original_encoding]  # type: ignore[index]
        return dataset


def count_frames(dataset: Dataset) -> int:
    """NumberOfFrames or, if that is absent or malformed, the number of per-frame functional groups. At least 1."""
    frame_count = get_integer(dataset, "NumberOfFrames") or 0
    return frame_count if frame_count > 0 else len(get_items(dataset, "PerFrameFunctionalGroupsSequence")) or 1


def _missing_decoder(dataset: Dataset) -> str:
    """What to do about a compression that no installed package decodes, or "" if one does."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        return "Its compression is one that pydicom has no decoder for. Export it uncompressed"
    twelve_bit_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8  # GDCM and Pillow read 8 bits only
    if decoder.is_available and not (twelve_bit_jpeg and "pylibjpeg" not in decoder.available_plugins):
        return ""
    packages = " or ".join(entry.partition("requires ")[2] for entry in decoder.missing_dependencies)
    return f"For {syntax.name}, install {packages}"


def _find_padding(dataset: Dataset, stored: np.ndarray, inverted: bool) -> np.ndarray | None:
    """The mask of the pixels from PixelPaddingValue to PixelPaddingRangeLimit, or None if none needs masking.

    Padding of 0 is not masked: it is indistinguishable from air, and many scanners declare it on every image.
    A padding value inside the range of the other pixels violates the standard, and is ignored.
    """
    padding_value = get_integer(dataset, "PixelPaddingValue")
    if padding_value is None:
        return None
    range_limit = get_integer(dataset, "PixelPaddingRangeLimit")
    limits = [padding_value] if range_limit is None else [padding_value, range_limit]
    # Writers confuse the value representations US and SS, so the limits are wrapped into the range of the pixels.
    modulus = 1 << dataset.BitsStored
    minimum = -modulus // 2 if stored.dtype.kind == "i" else 0
    limits = [(limit - minimum) % modulus + minimum for limit in limits]
    low, high = min(limits), max(limits)
    if (low == high == 0 and not inverted) or (stored.min() < low and high < stored.max()):
        return None
    padding = (low <= stored) & (stored <= high)
    return padding if padding.any() and not padding.all() else None


def decode_frame(path: SourceFile, dataset: Dataset, frame: int) -> Slice:
    """Decode one frame of a greyscale file that `read_file` has parsed."""
    with reading(path):
        if "PixelData" not in dataset:
            raise UnreadableSlice(path, "cannot be decoded, since its file is cut short")
        for keyword in _PIXEL_FORMAT_TAGS:
            if not isinstance(get_value(dataset, keyword), int):
                raise UnreadableSlice(path, f"cannot be decoded, since its {keyword} is missing or malformed")
        if dataset.Rows * dataset.Columns > MAX_PIXELS or dataset.SamplesPerPixel != 1:
            raise UnreadableSlice(path, "is not a greyscale image of at most 4096 × 4096 pixels")
        if remedy := _missing_decoder(dataset):
            raise UnreadableSlice(path, f"cannot be decoded. {remedy}")
        photometric = get_value(dataset, "PhotometricInterpretation")
        if photometric not in list(PhotometricInterpretation):
            raise UnreadableSlice(
                path, "cannot be decoded, since its PhotometricInterpretation is missing or malformed"
            )
        inverted = photometric == "MONOCHROME1"
        if "NumberOfFrames" in dataset:  # pydicom's decoder would parse a malformed value again
            dataset.add_new("NumberOfFrames", "IS", count_frames(dataset))
        syntax = dataset.file_meta.TransferSyntaxUID
        plugin = "pylibjpeg" if syntax == uid.RLELossless else ""
        stored, _ = get_decoder(syntax).as_array(dataset, index=frame, decoding_plugin=plugin)
        tags = FrameTags(dataset, frame)
        return Slice(
            stored,
            slope=tags.get_number("RescaleSlope", "PixelValueTransformationSequence") or 1.0,
            intercept=tags.get_number("RescaleIntercept", "PixelValueTransformationSequence"),
            inverted=inverted,
            padding=_find_padding(dataset, stored, inverted),
        )


def read_slice(path: SourceFile, frame: int = 0) -> Slice:
    """Decode one frame of a greyscale file."""
    return decode_frame(path, read_file(path), frame)
