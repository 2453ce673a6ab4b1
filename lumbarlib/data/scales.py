"""Grade scales: as the user declares them, or inferred where the grades in a table leave only one reading."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from numpy.typing import ArrayLike

from lumbarlib.anatomy import CONDITIONS, MAX_GRADES, SCALES, condition_name, slug
from lumbarlib.errors import InputError, suggestion
from lumbarlib.params import InputParams
from lumbarlib.tables import Sheet, fold_text

EMPTY, UNGRADED = -1, -2  # in place of a grade
HOW_TO_DECLARE = "Declare the grades from lowest to highest, as in --scale 0,1,2, and any other code as in --ungraded 9"
_NAME_SEPARATOR = re.compile(r"(?<![<>])=")  # between a code and its name, but not within >= or <=
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII")
_USUAL_WORDS = {slug(name) for names in SCALES.values() for name in names}
_ENOUGH_TO_DISTRUST_A_SINGLE_CODE = 50
_COLON_REMEDY = " If the colon is part of the first grade's name, start the scale with *: for all conditions."


def code_of(text: str) -> str:
    """One spelling for the ways of writing a grade.

    >>> [code_of(text) for text in ("Normal / Mild", "2,0", "-1", "-0.0", "++", "1+", "> 5 mm")]
    ['normal_mild', '2', '-1', '0', '++', '1+', '>5mm']
    """
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?", text := text.strip()):
        return f"{float(text.replace(',', '.')):zg}"
    if re.search(r"[+<>≤≥]", text):  # these signs tell grades apart, and `slug` would drop them
        return fold_text(text).replace(" ", "")
    return slug(text) if re.search(r"[^\W\d]", text) else fold_text(text)


@dataclass(frozen=True)
class Scale:
    """`names` from the lowest grade up, the grade of each code that a table may hold, and how we came by them."""

    names: tuple[str, ...]
    codes: Mapping[str, int]
    origin: str

    @property
    def has_own_numbers(self) -> bool:
        return any(code.isdecimal() for code in self.codes)

    def parser(self, first: int, ungraded: Collection[str], has_zero: bool) -> Callable[[str], int]:
        """A converter from a cell to its grade. Unless the scale has its own numbers, they count from `first`.

        `has_zero` is whether the column holds a 0, which rules out 1-based numbers as the cause of an error.
        """
        numbers = {} if self.has_own_numbers else {str(first + grade): grade for grade in range(len(self.names))}
        grade_of = {**numbers, **self.codes, **dict.fromkeys(ungraded, UNGRADED)}

        def convert(text: str) -> int:
            if code_of(text) in grade_of:
                return grade_of[code_of(text)]
            if numbers and first == 0 and code_of(text) == str(len(self.names)):
                if has_zero:
                    raise ValueError(
                        f"is past the last of {len(self.names)} grades that count from 0. If it is no grade, pass "
                        f"--ungraded {code_of(text)}. If the scores are cumulative, pass --grades {len(self.names) + 1}"
                    )
                remedy = "Pass --first-grade 1, or --predicted-scale if only the predictions are"
                raise ValueError(f"is past the last of {len(self.names)} grades, so grades look 1-based. {remedy}")
            raise ValueError(f"is an unknown grade on the scale {', '.join(self.names)}. {HOW_TO_DECLARE}")

        return convert

    def describe(self) -> str:
        return f"{', '.join(self.names)} ({self.origin})"


def declared_scale(entries: Sequence[str]) -> Scale:
    """From entries such as `Mild`, `2`, `2=Moderate` or, to merge two codes into one grade, `0|1=Normal/Mild`.

    >>> scale = declared_scale(["0|1=Slight", "2"])
    >>> scale.names, scale.codes
    (('Slight', 'Grade 2'), {'0': 0, '1': 0, 'slight': 0, '2': 1, 'grade_2': 1})
    """
    if not 2 <= len(entries) <= MAX_GRADES:
        raise InputError(f"A scale needs 2 to {MAX_GRADES} grades, separated by commas, not {','.join(entries)!r}.")
    names: list[str] = []
    codes: dict[str, int] = {}
    for grade, entry in enumerate(entries):
        written, name, *_ = (part.strip() for part in [*_NAME_SEPARATOR.split(entry, maxsplit=1), ""])
        name = name or (f"Grade {written}" if written[:1].isdecimal() else written).replace("|", "/")
        for code in map(code_of, [*written.split("|"), name]):
            if not code or codes.setdefault(code, grade) != grade:
                raise InputError(f"In the scale {','.join(entries)}, {entry!r} is empty or repeats another grade.")
        names.append(name)
    merged = [name for name, entry in zip(names, entries, strict=True) if "|" in entry]
    return Scale(tuple(names), codes, f"declared, with codes merged in {', '.join(merged)}" if merged else "declared")


def build_named_scale(names: Sequence[str], origin: str) -> Scale:
    """A scale whose only codes are its `names`."""
    return Scale(tuple(names), {code_of(name): grade for grade, name in enumerate(names)}, origin)


@dataclass(frozen=True)
class Evidence:
    """What a set of tables shows of its scale.

    Attributes
    ----------
    labels, predicted : how often each code occurs, apart from those that mean ungraded
    n_grades : the number of score columns, or as declared; None if neither says
    highest : the largest number that each condition has, where that was looked for
    first : the number of the lowest grade, as far as it is known
    """

    source: str
    conditions: Collection[str]
    labels: Counter[str]
    predicted: Counter[str]
    n_grades: int | None
    first: int
    highest: Mapping[str, int] = field(default_factory=dict)

    def unclear(self, cause: str) -> InputError:
        return InputError(f"{self.source}: {cause}. {HOW_TO_DECLARE}.")


def _numbers(codes: Collection[str]) -> list[int]:
    return sorted(int(code) for code in codes if code.isdecimal())


def _of_usual_words(seen: Evidence, words: set[str]) -> Scale:
    k = seen.n_grades or (4 if "mild" in words and "normal_mild" not in words else 3)
    if k not in SCALES:
        raise seen.unclear(f"the grades are named {', '.join(sorted(words))}, which does not make {k} grades")
    if k == 4 and "normal_mild" in words:
        raise InputError(f"{seen.source}: has three grades, but the predictions have four. Use the same scale.")
    numbers = _numbers(seen.labels + seen.predicted)
    if not seen.n_grades and k == 4 and numbers and numbers[-1] < seen.first + 3:
        raise seen.unclear("the names are of four grades, but the numbers could be of three")
    scale = build_named_scale(SCALES[k], "inferred from the names")
    if k == 4:
        return scale
    origin = f"{scale.origin}; Normal and Mild are merged into one grade" if "mild" in words else scale.origin
    return Scale(scale.names, {**scale.codes, "normal": 0, "mild": 0}, origin)


def _count_numbered_grades(seen: Evidence) -> int:
    """The number of grades, where only the numbers in use can tell."""
    labels, every = _numbers(seen.labels), _numbers(seen.labels + seen.predicted)
    top, listed = max(every[-1], seen.first + 1), ", ".join(map(str, every))
    sites = {CONDITIONS[name].site for name in seen.conditions if name in CONDITIONS}
    if sites and top < seen.first + 3:
        if "recess" not in sites:  # canal and foramen each have a well-known scale of four grades as well
            raise InputError(
                f"{seen.source}: the grades {listed} could be three grades, or four with nobody Severe. "
                "Say which with --grades 3 or --grades 4."
            )
        return 3
    if labels and labels[-1] < every[-1]:
        cause = f"the predictions reach {every[-1]} and the labels only {labels[-1]}, so they may be 1-based"
        raise InputError(f"{seen.source}: {cause}. Declare --scale and, if they are, --predicted-scale 1,2,3.")
    if not sites and len(set(seen.highest.values())) > 1:
        tops = ", ".join(f"{condition} to {number}" for condition, number in list(seen.highest.items())[:5])
        raise seen.unclear(f"the conditions may have different scales, as they run {tops}")
    if every[-1] - every[0] >= len(every) or top - seen.first >= MAX_GRADES:
        raise seen.unclear(f"the grades {listed} have a gap, or are too many")
    if seen.labels.total() >= _ENOUGH_TO_DISTRUST_A_SINGLE_CODE and (seen.labels + seen.predicted)[str(top)] == 1:
        raise seen.unclear(f"the highest grade, {top}, occurs only once, so it may not be a grade")
    return top - seen.first + 1


def infer_scale(seen: Evidence) -> Scale:
    """The one scale that fits, or an error that says how to declare it."""
    words = {code for code in seen.labels + seen.predicted if re.search(r"[^-\d.]", code)}
    if words & _USUAL_WORDS:
        return _of_usual_words(seen, words & _USUAL_WORDS)
    if words and words <= set(map(slug, _ROMAN)):
        k = seen.n_grades or len(words)
        if not 2 <= k <= len(_ROMAN) or not words <= set(map(slug, _ROMAN[:k])):
            raise seen.unclear(f"the numerals {', '.join(sorted(words)).upper()} are not a whole scale from I")
        return build_named_scale(_ROMAN[:k], "inferred from the numerals")
    if not (_numbers(seen.labels + seen.predicted) or seen.n_grades):
        raise seen.unclear(
            f"the order of the grades ({', '.join(sorted(words)[:10]) or 'there are none'}) is not known"
        )
    k = seen.n_grades or _count_numbered_grades(seen)
    origin = "inferred from the number of grades" if seen.n_grades else "inferred from the numbers in use"
    if k in SCALES and set(seen.conditions) & set(CONDITIONS):
        return build_named_scale(SCALES[k], origin)
    return build_named_scale([f"Grade {seen.first + grade}" for grade in range(k)], origin)


def declared_scales(options: InputParams, conditions: Collection[str]) -> dict[str, Scale]:
    """The scale that the options give each of these conditions, for those that they give one."""
    if not isinstance(options.scale, dict):
        return dict.fromkeys(conditions, declared_scale(options.scale)) if options.scale else {}
    scales = {}
    for name, entries in options.scale.items():
        if name != "*":
            scales[matching_condition(name, conditions, "--scale", _COLON_REMEDY)] = declared_scale(entries)
    others = dict.fromkeys(conditions, declared_scale(options.scale["*"])) if "*" in options.scale else {}
    return others | scales


def matching_condition(name: str, conditions: Collection[str], option: str, remedy: str = "") -> str:
    """The condition of the tables that an option names, in any spelling."""
    for condition in conditions:
        if slug(condition) == slug(condition_name(name)):
            return condition
    raise InputError(f"{option} {name}: the tables have no such condition. {suggestion(name, conditions)}{remedy}")


class SeveralScales(InputError):
    """Conditions with different numbers of grades. `groups` holds those of each number."""

    groups: list[list[str]]


def require_one_size(n_grades: Mapping[str, int]) -> None:
    by_size: dict[int, list[str]] = {}
    for condition, size in n_grades.items():
        by_size.setdefault(size, []).append(condition)
    if len(by_size) > 1:
        found = "; ".join(f"{conditions[0]} has {size}" for size, conditions in by_size.items())
        error = SeveralScales(f"Different numbers of grades: {found}. Take one scale at a time, with --only CONDITION.")
        error.groups = list(by_size.values())
        raise error


def shared_names(scales: Mapping[str, Scale]) -> tuple[str, ...]:
    """The grades' names where conditions are pooled, which needs them to have equally many grades."""
    require_one_size({condition: len(scale.names) for condition, scale in scales.items()})
    of_each_grade = zip(*(scale.names for scale in scales.values()), strict=True)
    return tuple(" | ".join(dict.fromkeys(names)) for names in of_each_grade)


def describe_scales(scales: Mapping[str, Scale]) -> list[str]:
    """A line for each distinct scale."""
    conditions_of: dict[str, list[str]] = {}
    for condition, scale in scales.items():
        conditions_of.setdefault(scale.describe(), []).append(condition)
    if len(conditions_of) == 1:
        return [f"Scale: {text}." for text in conditions_of]
    return [f"Scale of {', '.join(conditions)}: {text}." for text, conditions in conditions_of.items()]


def count_codes(sheet: Sheet, column: str, rows: ArrayLike, ungraded: Collection[str]) -> Counter[str]:
    """How often each code stands in some rows of a column."""
    counts = sheet.rows(rows).parse(column, code_of, optional=True).value_counts()
    return Counter({code: count for code, count in counts.items() if code not in ungraded})


def highest_numbers(sheet: Sheet, column: str, conditions: pd.Series, ungraded: Collection[str]) -> pd.Series:
    """The largest number that each condition has in a column, apart from ungraded codes."""
    codes = sheet.parse(column, code_of, optional=True).astype(str)
    numbers = pd.to_numeric(codes.where(codes.str.isdecimal() & ~codes.isin(ungraded)))
    return numbers.groupby(conditions.to_numpy()).max().dropna().astype(int)


def read_grades(
    sheet: Sheet, column: str, conditions: pd.Series, scales: Mapping[str, Scale], first: int, ungraded: Collection[str]
) -> pd.Series:
    """A column as 0-based grades, `EMPTY` or `UNGRADED`, each row on the scale of its condition."""
    grades = pd.Series(EMPTY, sheet.cells.index)
    for scale in {id(scale): scale for scale in scales.values()}.values():
        rows = conditions.isin([condition for condition in scales if scales[condition] is scale]).to_numpy()
        scale_rows = sheet.rows(rows)
        has_zero = "0" in {code_of(str(cell)) for cell in scale_rows.cells[column].unique()}
        parsed = scale_rows.parse(column, scale.parser(first, ungraded, has_zero), optional=True)
        grades[rows] = parsed.astype(float).fillna(EMPTY).to_numpy(int)
    return grades
