"""What grades and prediction sets promise and hold, in words."""

import math
import re
from collections.abc import Mapping, Sequence

_METHOD_TITLES = {
    "lac": "LAC",
    "aps_cumulative": "APS",
    "aps": "APS, mass before the grade",
    "aps_crossing": "APS, crossing grade added",
    "top_k": "Top-k",
    "class_conditional": "Class-conditional",
    "ordinal_class_conditional": "Ordinal class-conditional",
    "by_level_grade": "By level and grade",
    "by_condition_grade": "By condition and grade",
    "patient": "By patient",
    "patient_class_conditional": "By patient and grade",
    "whole_exam_one_miss": "Whole exam, one miss",
    "whole_exam_severe": "Whole exam, highest grade",
}


# Reasons why a set predictor's guarantee is approximate.
OUT_OF_FOLD_CAVEAT = (
    "The sets were calibrated on out-of-fold predictions, which come from other models than the one used."
)
VALIDATION_CAVEAT = "The sets were calibrated on validation rows. If those selected the model, coverage is lower."


def describe_reader_points_caveat(conditions: Sequence[str]) -> str:
    return (
        f"For {_listed(conditions, 'and')}, the figures and sets come from the reader's points, because the cohort had "
        "no sagittal series registered to its axial ones. Automatic points are untested there."
    )


def method_title(method: str) -> str:
    """What figures and tables call a conformal method.

    >>> method_title("top_k"), method_title("by_level"), method_title("whole_exam_2_misses")
    ('Top-k', 'By level', 'Whole exam, 2 misses')
    """
    words = re.sub(r"_(\d+_misses)$", r", \1", method).replace("_", " ")
    return _METHOD_TITLES.get(method, words.capitalize())


def guarantee(by: Sequence[str], unit: str, coverage: str = "1 − α", misses: int = 0) -> str:
    """The guarantee of a method with a threshold for each stratum of `by`, calibrated on findings, patients or exams.

    `misses` is how many of an exam's findings may be left uncovered.

    >>> guarantee(["level", "grade"], "finding", "0.9")[:64]
    'A new finding of any given level and grade is covered with proba'
    """
    stratum = f" of any given {' and '.join(by)}" if by else ""
    if unit == "finding":
        return f"A new finding{stratum} is covered with probability at least {coverage}, if findings are exchangeable."
    if unit == "patient":
        patient = f"a new patient with findings{stratum}" if by else "a new patient"
        findings = "those findings" if by else "their findings"
        return (
            f"For {patient}, the expected share of {findings} that are covered is at least {coverage}, "
            "however a patient's findings are correlated."
        )
    if misses:
        allowed = "one finding" if misses == 1 else f"{misses} findings"
        return (
            f"With probability at least {coverage}, the sets miss at most {allowed} in each exam of a new patient, "
            "however the findings are correlated."
        )
    return (
        f"All of a new patient's findings are covered at once with probability at least {coverage}, "
        "however they are correlated."
    )


def top_grade_guarantee(top_grade: str, coverage: str = "1 − α") -> str:
    """The guarantee of thresholds by grade, of which the highest is calibrated on each patient's worst finding."""
    return (
        f"For a new patient with findings graded {top_grade}, none of those is missed with probability at least "
        f"{coverage}, however they are correlated. A new finding of any lower grade is covered with that probability, "
        "if findings are exchangeable."
    )


def who_covers(grade: str, coverages: Mapping[str, float], target: float) -> str:
    """Which methods cover a grade as often as the target, to the nearest per cent.

    >>> who_covers("Severe", {"lac": 0.81, "top_k": 0.893, "class_conditional": 0.8998}, 0.9)
    'Severe is covered 90% of the time or more by Class-conditional (90%), but not by LAC (81%) or Top-k (89%).'
    """
    if all(map(math.isnan, coverages.values())):
        return f"No finding is graded {grade}, so its coverage cannot be measured."
    texts = {method: f"{method_title(method)} ({value:.0%})" for method, value in coverages.items()}
    reaching = [texts[method] for method, value in coverages.items() if round(value, 2) >= round(target, 2)]
    short = [text for text in texts.values() if text not in reaching]
    start = f"{grade} is covered {target:.0%} of the time or more by"
    if not reaching:
        return f"{start} none of {_listed(short, 'and')}."
    if not short:
        return f"{start} {_listed(reaching, 'and')}."
    return f"{start} {_listed(reaching, 'and')}, but not by {_listed(short, 'or')}."


def _listed(items: Sequence[str], conjunction: str) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def too_few_cases(stratum: Mapping[str, str], unit: str, cases: int, needed: int, alpha: float) -> str:
    """Why a stratum, such as `{"grade": "Severe"}`, has no finite threshold, and what follows from that."""
    which = ", ".join(stratum.values()) or "The calibration set"
    counted = "findings" if unit == "finding" else "patients"
    effect = "that grade is in every set there" if "grade" in stratum else "its sets hold every grade"
    return f"{which} has {cases} calibration {counted}, and α = {alpha} needs {needed}, so {effect}."


def in_some_splits(message: str) -> str:
    return f"In some splits: {message}"


def set_in_words(members: Sequence[bool], grade_names: Sequence[str]) -> str:
    """Every grade of a set.

    >>> set_in_words([False, True, True], ["Normal", "Moderate", "Severe"])
    'Moderate or Severe'
    """
    return " or ".join(name for name, member in zip(grade_names, members, strict=True) if member)


def doubts_of_set(members: Sequence[bool], predicted: int, grade_names: Sequence[str]) -> list[str]:
    """Every way in which a grade and its prediction set ask for a review.

    >>> doubts_of_set([False, True, True], 1, ["Normal", "Moderate", "Severe"])
    ['Severe is not ruled out', 'the set is not the predicted grade alone']
    """
    doubts = []
    if predicted == len(grade_names) - 1:
        doubts.append(f"the grade is {grade_names[-1]}")
    elif members[-1]:
        doubts.append(f"{grade_names[-1]} is not ruled out")
    if [grade for grade, member in enumerate(members) if member] != [predicted]:
        doubts.append("the set is not the predicted grade alone")
    return doubts


def why_not_the_most_probable(
    predicted: int, p: Sequence[float], weighted: Sequence[float], grade_names: Sequence[str]
) -> str:
    """Why a finding got its grade, from its plain and its weighted probabilities. Empty for the most probable one."""
    likeliest = list(p).index(max(p))
    if p[predicted] == p[likeliest]:
        return ""
    given, other = grade_names[predicted], grade_names[likeliest]
    if weighted[predicted] < max(weighted):  # the ordinal readout
        return (
            f"{other} is the most probable grade, at {p[likeliest]:.2f}. But a large error costs more than a small "
            f"one, so the grade is chosen from the mean of all grades, weighted by probability. That gives {given}."
        )
    return (
        f"{other} is the most probable grade, at {p[likeliest]:.2f}. But missing disease costs more than a false "
        f"alarm, so the grade is chosen with more weight on the higher ones. That gives {given} "
        f"{weighted[predicted]:.2f} and {other} {weighted[likeliest]:.2f}."
    )


def natural_order(text: str) -> list[int | str]:
    """A key that sorts the numbers within names as numbers.

    >>> sorted(["site 10", "Site 2", "1"], key=natural_order)
    ['1', 'Site 2', 'site 10']
    """
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text.casefold()))]
