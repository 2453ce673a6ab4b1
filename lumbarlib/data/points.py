"""The points file: the places in the patient that a user gives, which win over the automatic ones.

A row is `study_id, condition, level, x_mm, y_mm, z_mm`. One whose condition is `DISC` is the rear edge of that disc.
A point with a `reason` is in doubt, and every finding that is graded from it is marked for review.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import LEVELS, XYZ, condition_name, disc_level, slug
from lumbarlib.data.cohort import Cohort
from lumbarlib.data.labels import FINDING, matched_ids
from lumbarlib.data.layouts import open_columns
from lumbarlib.errors import InputError, suggestion
from lumbarlib.files import fingerprint
from lumbarlib.params import InputParams, Params
from lumbarlib.tables import Sheet, identifier, write_csv

DISC = ""
COLUMNS = [*FINDING, *XYZ, "reason"]
EXTRAPOLATED = "the point is extrapolated from the two nearest levels"
_DECIMALS = dict.fromkeys(XYZ, 3)
_REQUIRED_COLUMNS = ["study_id", "level", *XYZ]


def no_points() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS, str) | dict.fromkeys(XYZ, float))


def _study_ids(sheet: Sheet, known: Collection[str]) -> pd.Series:
    """Each row's study, spelt as in `known` if it is one of those."""
    written = sheet.texts("study_id")
    is_known = written.isin(known)
    others = sheet.rows(~is_known).parse("study_id", identifier)
    return written.where(is_known, matched_ids([pd.Series(list(known), dtype=str), others])[1]).astype(str)


def _read_reasons(sheet: Sheet) -> pd.Series:
    """Each row's `reason`, or "". A `status` of review needs no reason to count as one."""
    reasons = pd.Series("", sheet.cells.index, dtype=str)
    if "status" in sheet:
        reasons[sheet.parse("status", slug, optional=True) == "review"] = "the points file marks the point for review"
    if "reason" in sheet:
        reasons = sheet.parse("reason", optional=True).astype(object).fillna(reasons).astype(str)
    return reasons


def read_points(path: Path, conditions: Collection[str], studies: Collection[str]) -> pd.DataFrame:
    """The file's rows under their row numbers, also those of other studies than `studies`.

    Rows with no position, as `lumbar locate` writes for a level that it did not find, are passed over.
    """
    sheet = open_columns(path, InputParams())
    if "study_id" not in sheet:
        sheet = sheet.renamed({"patient_id": "study_id"})
    if absent := [column for column in _REQUIRED_COLUMNS if column not in sheet]:
        raise sheet.error(f"no column named {absent[0]}. A points file has the columns {', '.join(FINDING + XYZ)}.")
    sheet = sheet.rows(pd.concat([sheet.parse(column, optional=True) for column in XYZ], axis=1).notna().any(axis=1))
    if sheet.cells.empty:
        return no_points()
    by_slug = {slug(name): name for name in conditions}

    def declared(text: str) -> str:
        name = slug(condition_name(text))
        if name not in by_slug:
            raise ValueError(f"is not a declared condition. {suggestion(text, conditions)[:-1]}")
        return by_slug[name]

    keys = pd.DataFrame({"study_id": _study_ids(sheet, studies), "condition": DISC})
    keys["level"] = sheet.parse("level", disc_level)
    if "condition" in sheet:
        keys["condition"] = sheet.parse("condition", declared, optional=True).fillna(DISC).astype(str)
    sheet.refuse_repeats(keys, "Keep one point for each.")
    return keys.assign(**{column: sheet.numbers(column) for column in XYZ}, reason=_read_reasons(sheet))


def lumbar_points(points: pd.DataFrame, study_id: str | None = None) -> pd.DataFrame:
    """The rows of the five levels that are graded, of one study if it is named."""
    points = points[points.level.isin(LEVELS)]
    return (points if study_id is None else points[points.study_id == study_id]).reset_index(drop=True)


def cohort_points(cohort: Cohort, params: Params) -> pd.DataFrame:
    """The points that `cohort.points` names, if it does."""
    if not params.cohort.points:
        return no_points()
    path = cohort.root / params.cohort.points
    points = read_points(path, cohort.conditions, cohort.labels.study_id.unique())
    for row, study_id in points.study_id[~points.study_id.isin(cohort.labels.study_id)].items():
        cause = f"study {study_id!r} is not in the sheet of grades"
        raise InputError(f"{path}, row {row}: {cause}. Correct or remove the row.")
    return lumbar_points(points)


def renumbered(points: pd.DataFrame, step: int) -> pd.DataFrame:
    """One study's points, each called by the level that is `step` further down. Those that leave the five are lost."""
    numbers = points.level.map(LEVELS.index) + step
    return points.assign(level=numbers.map(dict(enumerate(LEVELS)))).dropna(subset="level")


def completed(points: pd.DataFrame, level: str) -> pd.DataFrame:
    """One study's points, with one at `level` for each condition, continued in a line from its two nearest."""
    added = []
    for _, own in points.groupby("condition"):
        steps = own.level.map(LEVELS.index) - LEVELS.index(level)
        nearest = steps.abs().sort_values().index[:2]
        if len(nearest) == 2 and level not in set(own.level):
            _, point_mm = np.polyfit(steps[nearest], own.loc[nearest, XYZ], 1)
            added.append(own.head(1).assign(level=level, reason=EXTRAPOLATED, **dict(zip(XYZ, point_mm, strict=True))))
    return pd.concat([points, *added], ignore_index=True)


def hash_points(points: pd.DataFrame) -> str:
    """A hash of one study's points that does not depend on their order."""
    return fingerprint(sorted(points[COLUMNS[1:]].round(_DECIMALS).to_numpy().tolist()))


@dataclass(frozen=True)
class PointsFile:
    """A points file that is read and changed a study at a time. Until it exists, it counts as holding `original`.

    `superseded` has, by study, the `hash_points` of rows of the file that are older than that study's `original`.
    """

    path: Path
    conditions: Collection[str]
    studies: Collection[str]
    original: pd.DataFrame = field(default_factory=no_points)
    superseded: dict[str, str] = field(default_factory=dict)

    def _read(self) -> pd.DataFrame:
        return read_points(self.path, self.conditions, self.studies) if self.path.exists() else self.original

    def of_study(self, study_id: str) -> pd.DataFrame:
        points = lumbar_points(self._read(), study_id)
        is_superseded = self.superseded.get(study_id) == hash_points(points)
        return lumbar_points(self.original, study_id) if is_superseded else points

    def _require_nothing_else(self) -> None:
        """Writing it again must lose nothing that the user keeps there."""
        has_more = self.path.exists() and set(open_columns(self.path, InputParams()).cells) - set(COLUMNS)
        if has_more or self.path.suffix.lower() != ".csv":
            raise InputError(f"{self.path}: corrections need a CSV file that holds nothing else. Name a new one.")

    def replace(self, study_id: str, points: pd.DataFrame) -> None:
        """Make these the study's points at the five levels. Every other row stays."""
        self._require_nothing_else()
        earlier = self._read()
        kept = earlier[(earlier.study_id != study_id) | ~earlier.level.isin(LEVELS)]
        table = pd.concat([kept, points.assign(study_id=study_id).reindex(columns=COLUMNS)])
        if table.empty:  # a header alone would be no table. A row without a position is passed over
            table = pd.DataFrame({"study_id": [study_id], "level": LEVELS[0]}).reindex(columns=COLUMNS)
        write_csv(self.path, table.round(_DECIMALS))
        self.superseded.pop(study_id, None)

    def put(self, study_id: str, points: pd.DataFrame) -> None:
        """Add these points to the study's, in place of any of the same findings."""
        both = pd.concat([self.of_study(study_id), points])
        self.replace(study_id, both.drop_duplicates(["condition", "level"], keep="last"))

    def restore(self, study_id: str) -> None:
        self.replace(study_id, lumbar_points(self.original, study_id))
