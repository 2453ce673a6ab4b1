"""Conditions, levels and grade scales, and the ways in which people spell them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

SAGITTAL_T1, SAGITTAL_T2, AXIAL_T2 = SEQUENCES = ("Sagittal T1", "Sagittal T2/STIR", "Axial T2")
SAGITTAL_SEQUENCES = (SAGITTAL_T2, SAGITTAL_T1)
LEVELS = ("L1/L2", "L2/L3", "L3/L4", "L4/L5", "L5/S1")
SCALES = {3: ("Normal/Mild", "Moderate", "Severe"), 4: ("Normal", "Mild", "Moderate", "Severe")}
MAX_GRADES = 20
XYZ = ["x_mm", "y_mm", "z_mm"]  # the columns of a position in the patient
# Where each site usually lies from the rear edge of its disc in the midline: outwards, behind and above.
SITES_MM = {
    "canal": (0.0, 6.0, 0.0),
    "foramen": (16.5, 3.0, 5.0),
    "recess": (7.0, 4.0, -1.0),
    "disc": (0.0, -15.0, 0.0),
}
Offset = tuple[float, float, float]
NO_LEVEL_OFFSETS: tuple[Offset, ...] = ((0.0, 0.0, 0.0),) * len(LEVELS)
# Lateral, posterior and superior corrections to `SITES_MM` from L1/L2 to L5/S1, along the patient's axes. The foramen's
# are medians over the annotated boxes of AISSLab LSS MRI (doi:10.17632/rgb77xm3jf.4).
LEVEL_OFFSETS_MM: dict[str, tuple[Offset, ...]] = {
    "foramen": ((-3.0, 2.1, -1.3), (-2.5, 0.5, -0.8), (-1.0, -1.0, -0.9), (1.0, -2.9, -1.0), (2.0, -4.5, -2.1)),
}


@dataclass(frozen=True)
class Condition:
    """Something that is graded at every level.

    Attributes
    ----------
    code : its short name in figures
    site : a key of `SITES_MM`, or "" for a place of the user's own
    side : the sign of patient x: +1 left, -1 right, 0 midline
    sequence : the one of `SEQUENCES` on which it is graded
    beside_disc_mm : where it usually lies, as in `SITES_MM`
    grade_names : from the lowest grade up
    level_offsets_mm : a correction to `beside_disc_mm` for each level, as in `LEVEL_OFFSETS_MM`
    """

    name: str
    code: str
    site: str
    side: int
    sequence: str
    beside_disc_mm: tuple[float, float, float]
    grade_names: tuple[str, ...] = SCALES[3]
    level_offsets_mm: tuple[Offset, ...] = NO_LEVEL_OFFSETS

    @property
    def is_lateral_on_sagittal(self) -> bool:
        """Whether it is graded on sagittal slices off the midline, where the best slice varies between patients."""
        return self.side != 0 and self.sequence != AXIAL_T2

    @property
    def offset_mm(self) -> tuple[float, float, float]:
        """Where it usually lies from the rear edge of its disc in the midline: to the left, behind and above."""
        outwards, behind, above = self.beside_disc_mm
        return self.side * outwards, behind, above

    @property
    def either_side(self) -> tuple[object, ...]:
        """What a left condition shares with its right one, and with no other."""
        words = [word for word in slug(self.name).split("_") if not (self.side and word in ("left", "right", "l", "r"))]
        return tuple(words), abs(self.side), self.sequence, self.beside_disc_mm, self.grade_names

    @property
    def other_sequence(self) -> str:
        """The sequence that shows the same site in the other plane."""
        return SAGITTAL_T2 if self.sequence == AXIAL_T2 else AXIAL_T2

    @property
    def title(self) -> str:
        """Its name in words, as RSNA's coordinate table spells it."""
        return self.name.replace("_", " ").title()


CONDITIONS = {  # RSNA's declaration, which a cohort has unless it makes its own
    name: Condition(
        name, code, site, side, sequence, SITES_MM[site], level_offsets_mm=LEVEL_OFFSETS_MM.get(site, NO_LEVEL_OFFSETS)
    )
    for name, code, site, side, sequence in (
        ("spinal_canal_stenosis", "SCS", "canal", 0, SAGITTAL_T2),
        ("left_neural_foraminal_narrowing", "LFN", "foramen", 1, SAGITTAL_T1),
        ("right_neural_foraminal_narrowing", "RFN", "foramen", -1, SAGITTAL_T1),
        ("left_subarticular_stenosis", "LSS", "recess", 1, AXIAL_T2),
        ("right_subarticular_stenosis", "RSS", "recess", -1, AXIAL_T2),
    )
}
CANAL = "spinal_canal_stenosis"

_ALIASES = {c.code.lower(): c.name for c in CONDITIONS.values()} | {name: name for name in CONDITIONS}
_ALIASES |= dict.fromkeys(("ccs", "central_canal_stenosis", "centralcanalstenosis"), CANAL)
_VERTEBRAE = [f"{region}{i + 1}" for region, count in (("C", 7), ("T", 12), ("L", 6), ("S", 2)) for i in range(count)]
LEVEL_PATTERN = r"[ctls]\d{1,2}_?[ctls]?\d{1,2}"


def slug(text: str) -> str:
    """Fold letter case, full-width letters and punctuation.

    >>> slug(" Normal / Mild")
    'normal_mild'
    """
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def condition_name(text: str) -> str:
    """The full name of a known condition. Any other text is a condition of the user's own, and is kept."""
    return _ALIASES.get(slug(text), text)


def sequence_name(text: str) -> str:
    """The usual spelling of one of the three sequences. Any other text is kept."""
    usual = {slug(name): name for name in SEQUENCES} | {"sagittal_t2": SAGITTAL_T2}
    return usual.get(slug(text), text)


def condition_code(name: str) -> str:
    """The short name used in figures."""
    return CONDITIONS[name].code if name in CONDITIONS else name


def level_name(text: str) -> str:
    """The usual spelling of a disc level, upper vertebra first. Any other text is kept.

    >>> [level_name(text) for text in ("l4_l5", "L4-5", "S1/L5", "T12 L1", "apex")]
    ['L4/L5', 'L4/L5', 'L5/S1', 'T12/L1', 'apex']
    """
    match = re.fullmatch(r"([CTLS])(1[0-2]|\d)_?([CTLS]?)(\d{1,2})", slug(text).upper())
    pair = [match[1] + match[2], (match[3] or match[1]) + match[4]] if match else [""]
    return "/".join(sorted(pair, key=_VERTEBRAE.index)) if set(pair) <= set(_VERTEBRAE) else text


def disc_level(text: str) -> str:
    """The usual spelling of a disc level. Raises ValueError for any other text."""
    upper, _, lower = level_name(text).partition("/")
    if upper not in _VERTEBRAE or lower not in _VERTEBRAE:
        raise ValueError("is not a disc level. Write it as, for example, L4/L5 or L4-5")
    return level_name(text)


def in_anatomical_order(names: Iterable[str]) -> list[str]:
    """Distinct conditions in the papers' order, or levels from head to foot, followed by any other names."""
    known = {name: i for i, name in enumerate([*CONDITIONS, *_VERTEBRAE])}
    return sorted(set(names), key=lambda name: (known.get(name.split("/")[0], len(known)), name))


def grade_names(n_grades: int) -> tuple[str, ...]:
    """RSNA's names for three grades, Lee's for four, and numbers for any other scale."""
    return SCALES.get(n_grades) or tuple(f"Grade {grade}" for grade in range(n_grades))
