"""What kind of image a frame is: its weighting, what else sets it apart, and the part of the body that it is of.

Technical tags decide. Descriptions are free text, and count only where the tags say nothing.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from pydicom.sequence import Sequence

from lumbarlib.imaging.tags import FrameTags, get_value, split_values

LUMBAR = "the lumbar spine"
LOCALISER = "localiser"

_LUMBAR_WORDS = r"LUMB|LOMB|\bLWS\b|\bLWK\b|\b(L|LS|TL|CTL) ?S?SPINE"
_OTHER_PARTS = {
    "the cervical spine": r"CERVI[CK]|\bHWS\b|\bCWK\b|(?<!\+)\b(C|CT) ?SPINE|\bNECK\b",
    "the thoracic spine": r"THORAC|DORSAL|\bBWS\b|\bTWK\b|\b[TD] ?SPINE",
    "another body part": r"\b(BRAIN|HEAD|KNEE|SHOULDER|ELBOW|WRIST|HAND|ANKLE|FOOT|HIP|BREAST|HEART|PROSTATE|LIVER)\b",
}
# Images that cannot stand for a T1 or a T2: the values of ImageType, and the words of a description, that say so.
_UNSUITABLE = {
    LOCALISER: ({"LOCALIZER", "SCOUT"}, r"(?<!B)LOC\b|LOCALI[SZ]|SCOUT|SURVEY"),
    "diffusion": ({"DIFFUSION", "ADC", "TRACEW", "FA"}, r"DIFF|\b(DWI|DWIBS|DTI|ADC|TRACEW)\b"),
    "myelogram": (set(), r"MYELO(?!MA|PATH)"),
    "Dixon fat image": ({"FAT", "F", "FAT FRACTION", "FF"}, r"FAT ONLY|^FAT\b(?! SAT| SUP)|DIXON.* (F|FAT)$"),
    "opposed-phase image": ({"OUT PHASE", "OUT OF PHASE", "OPP PHASE", "OP"}, r"\b(OUT|OPP) ?PHASE|DIXON.* (OPP|OP)$"),
    "phase image": ({"P", "PHASE", "PHASE MAP", "I", "IMAGINARY"}, r"\bPHASE MAP"),
    "projection or map": (
        {"MIP", "PROJECTION IMAGE", "T1 MAP", "T2 MAP", "SUB", "SUBTRACTION", "SCREEN SAVE"},
        r"\b(MIP|MAP|SUB)\b",
    ),
}
_GRADIENT_ECHO_WORDS = r"T2 ?STAR|\b(MEDIC|MERGE|GRE|M?FFE|CISS|FIESTA|TRUFI|VIBE|LAVA|THRIVE)\b"
_NEGATION = r"\b(NO|NON|NOT|WITHOUT|W ?O|OHNE|SANS|SENZA|ZONDER)"
_FAT_SUPPRESSION = r"(FS|FAT ?SAT\w*|FAT ?SUP\w*|SPAIR|SPIR|WATER( ?EXC\w*)?|WE|PROSET|WATS)\b"
_FAT_SUPPRESSED_WORDS = rf"(\b|T[12]W?){_FAT_SUPPRESSION}|DIXON.* W$"
_CONTRAST_WORDS = r"\+ ?C\b|\bC ?\+|\b(GD|GAD\w*|KM|CE|CONTRAST\w*|POST(?! ?OP))\b"
_NEGATED_CONTRAST_WORDS = rf"{_NEGATION} (IV )?({_CONTRAST_WORDS})|\b(PRE(?! ?(OP|SAT))|NATIVE?)\b"
# Phrases that contain a keyword without asserting it. They are removed before any keyword is searched.
_NEUTRAL_PHRASES = (
    rf"{_NEGATION} ?{_FAT_SUPPRESSION}",
    r"\b(FAT( AND | ?\+ ?)WATER|WATER( AND | ?\+ ?)FAT)\b(?! SAT| SUP)",
    r"\b(W|WITH) (AND )?(W ?O|WITHOUT)\b( CONTRAST)?",
)
_FAT_SUPPRESSION_CODES = {"FS", "SFS", "FAT", "FAT AND WATER", "WE"}  # of ScanOptions, SpectrallySelectedSuppression
_GE_CREATOR_TAG, _GE_COMPONENT_TAG = 0x00430010, 0x0043102F  # GE stores the complex component in a private tag only
_GE_COMPONENTS = {1.0: "PHASE", 2.0: "REAL", 3.0: "IMAGINARY"}
_RANGE_OF_LEVELS = r"\b[CTL]\d{1,2} ?- ?[CTLS]\d{1,2}\b"  # T12-S1, or T1-T12, says nothing about weighting


@dataclass(frozen=True)
class Protocol:
    """The kind of an image.

    Attributes
    ----------
    weighting : T1, T2, STIR, PD, or "" if the header does not say
    unsuitable : what the image is, if that rules it out as a T1 or a T2, or ""
    real_component : whether it is the signed real part of the signal, and not the magnitude
    body_parts : what the headers say that it is of, the label that counts first; empty if they do not say
    """

    weighting: str = ""
    unsuitable: str = ""
    fat_suppressed: bool = False
    post_contrast: bool = False
    three_d: bool = False
    reformatted: bool = False
    real_component: bool = False
    body_parts: tuple[str, ...] = ()

    @property
    def other_body_part(self) -> str:
        """The part that the image is labelled with, unless that is the lumbar spine."""
        return self.body_parts[0] if self.body_parts and self.body_parts[0] != LUMBAR else ""

    def describe(self) -> str:
        if self.unsuitable:
            return self.unsuitable
        marks = {
            "3D": self.three_d,
            "real-component": self.real_component,
            "fat-suppressed": self.fat_suppressed,
            "post-contrast": self.post_contrast,
        }
        kind = " ".join([*(mark for mark, applies in marks.items() if applies), self.weighting or "unknown weighting"])
        return f"{kind} labelled as {self.other_body_part}" if self.other_body_part else kind


@lru_cache(maxsize=256)
def _words(text: str) -> str:
    """Upper case, with single spaces for separators.

    >>> _words("t2_tse_dixon_sag_F"), _words("Sag T1+C"), _words("SAG T2* T12-S1")
    ('T2 TSE DIXON SAG F', 'SAG T1+C', 'SAG T2STAR')
    """
    text = re.sub(_RANGE_OF_LEVELS, " ", text.upper().replace("_", " "))
    text = text.replace("T2*", "T2STAR").replace("T2/STIR", "T2")  # the latter is RSNA's name for either
    return re.sub(r"[^A-Z0-9+]+", " ", text).strip()


@lru_cache(maxsize=256)
def _remove_neutral_phrases(words: str) -> str:
    """Limit a negation to the term that follows it.

    >>> _remove_neutral_phrases(_words("T1 W/O FS +C")), _remove_neutral_phrases(_words("Sag T2 non-FS"))
    ('T1 +C', 'SAG T2')
    """
    for phrase in _NEUTRAL_PHRASES:
        words = re.sub(phrase, " ", words)
    return " ".join(words.split())


def _text(tags: FrameTags, keyword: str, group: str = "") -> str:
    return _words(str(tags.get(keyword, group) or ""))


def _codes(tags: FrameTags, keyword: str, group: str = "") -> set[str]:
    return {_words(str(value)) for value in split_values(tags.get(keyword, group))}


def echo_time_ms(tags: FrameTags) -> float:
    return tags.get_number("EffectiveEchoTime", "MREchoSequence") or tags.get_number("EchoTime")


def image_type(tags: FrameTags) -> set[str]:
    """An Enhanced file's own ImageType says MIXED where its frames differ, so a frame's type comes first."""
    group = "MRImageFrameTypeSequence"
    codes = _codes(tags, "FrameType", group) or _codes(tags, "ImageType")
    if tags.get(_GE_CREATOR_TAG) == "GEMS_PARM_01" and (name := _GE_COMPONENTS.get(tags.get_number(_GE_COMPONENT_TAG))):
        codes.add(name)
    return codes | _codes(tags, "ComplexImageComponent", group) | _codes(tags, "AcquisitionContrast", group)


def _weighting(tags: FrameTags, types: set[str], description: str) -> str:
    """T1, T2, STIR, PD, FLAIR or ""."""
    echo_ms = echo_time_ms(tags)
    repetition_ms = tags.get_number("RepetitionTime", "MRTimingAndRelatedParametersSequence")
    inversion_ms = tags.get_number("InversionTimes", "MRModifierSequence") or tags.get_number("InversionTime")
    named_stir = "STIR" in types or bool(re.search("STIR|TIRM", description) and "T1" not in description)
    if not (echo_ms and repetition_ms):
        if named_stir:
            return "STIR"
        words = f"{description} {' '.join(types).replace('PROTON DENSITY', 'PD')}"
        weighting = next((name for name in ("T2", "T1", "PD") if re.search(rf"{name}(?!\d)", words)), "")
        return "FLAIR" if weighting == "T2" and "FLAIR" in description else weighting
    if 0 < inversion_ms < 300 or (named_stir and not inversion_ms and repetition_ms >= 1200):
        return "STIR"
    if echo_ms >= 60:
        return "FLAIR" if inversion_ms > 1500 else "T2"
    return "T1" if inversion_ms or repetition_ms < 1200 else "PD"


def _unsuitable(tags: FrameTags, types: set[str], description: str, weighting: str) -> str:
    storage = getattr(tags.get("SOPClassUID"), "name", "")
    if tags.get("Modality") not in (None, "", "MR") or re.search(r"\bCT\b|X-Ray|Radiography|Positron", storage):
        return "not MRI"
    for name, (codes, words) in _UNSUITABLE.items():
        if types & codes or re.search(words, description):
            return name
    scanning = _codes(tags, "ScanningSequence") | _codes(tags, "EchoPulseSequence")
    echo_planar = "EP" in scanning or tags.get("EchoPlanarPulseSequence") == "YES"
    if echo_planar or tags.get_number("DiffusionBValue", "MRDiffusionSequence") > 0:
        return "diffusion"
    if echo_time_ms(tags) >= 400:
        return "myelogram"
    if tags.get_number("SliceThickness", "PixelMeasuresSequence") >= 7.5:
        return "thick slices"
    repetition_ms = tags.get_number("RepetitionTime", "MRTimingAndRelatedParametersSequence")
    gradient_echo = (
        scanning & {"GR", "GRADIENT"} or 0 < repetition_ms < 100 or re.search(_GRADIENT_ECHO_WORDS, description)
    )
    if gradient_echo and not scanning & {"SE", "SPIN"}:
        return "gradient echo"
    return "fluid-suppressed T2" if weighting == "FLAIR" else ""


def _post_contrast(tags: FrameTags, description: str) -> bool:
    if (given := tags.get("ContrastBolusAgentAdministered", "ContrastBolusUsageSequence")) in ("YES", "NO"):
        return given == "YES"
    if re.search(_NEGATED_CONTRAST_WORDS, description):
        return False
    if re.search(_CONTRAST_WORDS, description):
        return True
    if re.search(rf"{_NEGATION}\b", description):  # as in "T1 W/O": some scanners name the agent on every series
        return False
    has_agent = _text(tags, "ContrastBolusAgent") not in ("", "N", "NO", "NONE", "0")
    return has_agent or bool(tags.get("ContrastBolusAgentSequence"))


@lru_cache(maxsize=256)
def _body_part(words: str) -> str:
    if re.search(_LUMBAR_WORDS, words):
        return LUMBAR
    return next((part for part, pattern in _OTHER_PARTS.items() if re.search(pattern, words)), "")


def _body_parts(tags: FrameTags, description: str) -> tuple[str, ...]:
    """A series' own labels count before those of its study, and among either a lumbar one counts first."""
    regions = tags.get("AnatomicRegionSequence", "FrameAnatomySequence")
    meanings = [get_value(region, "CodeMeaning") for region in regions] if isinstance(regions, Sequence) else []
    of_series = [description, _text(tags, "BodyPartExamined"), *(_words(str(meaning)) for meaning in meanings)]
    of_study = [_text(tags, "ProtocolName"), _text(tags, "StudyDescription")]
    parts: list[str] = []
    for labels in (of_series, of_study):
        parts += sorted(filter(None, map(_body_part, labels)), key=lambda part: part != LUMBAR)
    return tuple(dict.fromkeys(parts))


def _is_fat_suppressed(tags: FrameTags, types: set[str], description: str) -> bool:
    """Water excitation and a Dixon water image suppress fat as saturation does."""
    suppression = _codes(tags, "ScanOptions") | _codes(tags, "SpectrallySelectedSuppression", "MRModifierSequence")
    return bool(
        types & {"WATER", "W"}
        or suppression & _FAT_SUPPRESSION_CODES
        or "WATER" in _codes(tags, "SpectrallySelectedExcitation", "MRModifierSequence")
        or re.search(_FAT_SUPPRESSED_WORDS, description)
    )


def protocol_of(tags: FrameTags) -> Protocol:
    """Classify one frame."""
    description = _remove_neutral_phrases(_text(tags, "SeriesDescription"))
    types = image_type(tags)
    weighting = _weighting(tags, types, description)
    return Protocol(
        weighting=weighting,
        unsuitable=_unsuitable(tags, types, description, weighting),
        fat_suppressed=_is_fat_suppressed(tags, types, description),
        post_contrast=_post_contrast(tags, description),
        three_d=tags.get("MRAcquisitionType") == "3D"
        or 0 < tags.get_number("SliceThickness", "PixelMeasuresSequence") < 2,
        reformatted=bool(types & {"MPR", "REFORMATTED"} or {"DERIVED", "SECONDARY"} <= types),
        real_component=bool(types & {"R", "REAL"} or re.search(r"\bREAL\b(?! ?TIME)", description)),
        body_parts=_body_parts(tags, description),
    )
