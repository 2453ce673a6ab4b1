"""Read the values of DICOM tags. A value that cannot be parsed counts as absent, and affects no other tag."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence as DicomSequence
from pydicom.tag import BaseTag, Tag

# Where a Legacy Converted Enhanced file keeps the classic tags that belong to no functional group.
_CONVERTED_GROUPS = ("UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence")


@cache
def _get_tag(keyword: str | int) -> BaseTag:
    return Tag(keyword)


def get_value(dataset: Dataset, keyword: str | int) -> Any:
    """A tag's value, or None if it is absent or malformed. Several times as fast as `dataset.get` for an absent tag."""
    tag = _get_tag(keyword)
    if tag not in dataset.keys():  # noqa: SIM118
        return None
    try:
        return dataset[tag].value
    except Exception:  # pydicom converts on first access, and each value representation fails with its own error type
        return None


def get_items(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    """The items of a sequence tag. Empty if the tag is absent or is not a sequence."""
    value = get_value(dataset, keyword)
    return value if isinstance(value, DicomSequence) else ()


def split_values(value: object) -> list[Any]:
    """The values of a multi-valued tag, also where a wrong value representation has left them in one string."""
    if isinstance(value, MultiValue | list):
        return list(value)
    if isinstance(value, str):
        return value.split("\\") if value else []
    return [] if value is None else [value]


def parse_numbers(value: object) -> list[float]:
    r"""The values of a numeric tag. Empty unless all are finite numbers. A decimal comma is accepted.

    >>> parse_numbers("0,5\\0,75"), parse_numbers("NONE"), parse_numbers([1, "nan"])
    ([0.5, 0.75], [], [])
    """
    try:
        numbers = [float(item.replace(",", ".") if isinstance(item, str) else item) for item in split_values(value)]
    except TypeError, ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def get_integer(dataset: Dataset, keyword: str) -> int | None:
    """The first value of an integer tag, or None if it is absent or malformed."""
    numbers = parse_numbers(get_value(dataset, keyword))
    return int(numbers[0]) if numbers else None


class FrameTags:
    """The tags of one frame, whether the file is classic, Enhanced or Legacy Converted Enhanced."""

    def __init__(self, dataset: Dataset, frame: int) -> None:
        per_frame = get_items(dataset, "PerFrameFunctionalGroupsSequence")
        self._groups = [per_frame[frame]] if frame < len(per_frame) else []
        self._groups += get_items(dataset, "SharedFunctionalGroupsSequence")
        converted = [item for holder in self._groups for name in _CONVERTED_GROUPS for item in get_items(holder, name)]
        self._ungrouped = [*converted, dataset]

    def get(self, keyword: str | int, group: str = "") -> Any:
        """A tag from the frame's functional group `group`, else from its converted attributes, else from the file."""
        grouped = [item for holder in self._groups for item in get_items(holder, group)[:1]] if group else []
        for dataset in grouped + self._ungrouped:
            if (value := get_value(dataset, keyword)) is not None:
                return value
        return None

    def get_number(self, keyword: str | int, group: str = "") -> float:
        """The first value of a numeric tag, or 0 if it is absent or malformed."""
        numbers = parse_numbers(self.get(keyword, group))
        return numbers[0] if numbers else 0.0
