"""The instance numbers by which a cohort in RSNA's layout refers to the frames of a series directory.

Each number refers to one frame, and each frame has one number. In order of precedence:

1. A single-frame file named `<number>.dcm` has that number.
2. Any other single-frame file has its InstanceNumber. The frames of multi-frame files are counted from 1, continuing
   from one file to the next in the order of their InstanceNumber.
3. A number that frames at different positions claim under rule 2 is ambiguous, and refers to none of them. A frame
   that is left without a number gets one from `_FIRST_ASSIGNED_NUMBER`.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from lumbarlib.imaging.geometry import Plane

if TYPE_CHECKING:
    from lumbarlib.imaging.header import Header

_FIRST_ASSIGNED_NUMBER = 1_000_001


class Instance(NamedTuple):
    """One frame of a file."""

    header: Header
    frame: int

    @property
    def plane(self) -> Plane | None:
        return self.header.frames[self.frame].plane


def parse_file_number(header: Header) -> int | None:
    """The number of a single-frame file that is named `<number>.dcm`."""
    stem = header.path.name.removesuffix(".dcm")
    is_numbered = len(header.frames) == 1 and stem.isdecimal() and header.path.name == f"{int(stem)}.dcm"
    return int(stem) if is_numbered else None


def number_instances(headers: Iterable[Header]) -> dict[int, Instance]:
    """Every frame of one series directory, by its instance number. See the module's docstring for the rules."""
    numbered: dict[int, Instance] = {}
    claims: dict[int | None, list[Instance]] = defaultdict(list)
    frame_numbers = count(1)
    for header in sorted(headers, key=lambda header: (header.instance or 0, header.path.name)):
        if (file_number := parse_file_number(header)) is not None:
            numbered[file_number] = Instance(header, 0)
        elif len(header.frames) == 1:
            claims[header.instance].append(Instance(header, 0))
        else:
            for frame in range(len(header.frames)):
                claims[next(frame_numbers)].append(Instance(header, frame))

    unnumbered: list[Instance] = []
    for number, claimants in claims.items():
        positions = {claimant.plane and claimant.plane.position_key for claimant in claimants}
        if number is None or number in numbered or len(positions) > 1:
            unnumbered += claimants
        else:
            numbered[number] = claimants[0]
            unnumbered += claimants[1:]
    free_numbers = (number for number in count(_FIRST_ASSIGNED_NUMBER) if number not in numbered)
    return numbered | dict(zip(free_numbers, unnumbered, strict=False))
