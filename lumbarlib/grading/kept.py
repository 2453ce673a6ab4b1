"""Grades that need not be worked out again, because the study, its series and its given points are the same."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lumbarlib.data.points import hash_points
from lumbarlib.files import fingerprint
from lumbarlib.imaging.sources import compute_checksum
from lumbarlib.imaging.study import Study

KEY = "graded_from"  # the column that holds `inputs_key`
OPTIONS = "graded_with"  # the column that holds `GradingOptions`


@dataclass(frozen=True)
class GradingOptions:
    """What `lumbar grade` was told about one study, so that the viewer can show the same result.

    Attributes
    ----------
    series : the `--series` overrides, as `open_study` takes them
    points : the study's rows of the `--points` file
    superseded : the `hash_points` of the viewer's corrections that `--points` replaced, or "" without that option
    """

    series: dict[str, int] = field(default_factory=dict)
    points: list[dict[str, Any]] = field(default_factory=list)
    superseded: str = ""

    def to_json(self) -> str:
        return json.dumps(vars(self))


def inputs_key(study: Study, given: pd.DataFrame) -> str:
    """A hash of which series are used, of the content of their files, and of the user's points."""
    files = {located.path for chosen in study.chosen.values() for series in chosen for located in series.slices}
    checksums = sorted(map(compute_checksum, files))
    return fingerprint(study.listing(), checksums, hash_points(given))


class KeptGrades:
    """One bundle's rows of `grade_in_full`, with a `study_id` and the `KEY`, and the `options` of each study."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._of_study = dict(iter(rows.groupby("study_id")))
        stored = rows.reindex(columns=["study_id", OPTIONS]).dropna().drop_duplicates("study_id").to_numpy()
        self.options = {study_id: GradingOptions(**json.loads(text)) for study_id, text in stored}

    def of_studies(self, study_ids: Collection[str]) -> pd.DataFrame:
        found = [self._of_study[study_id] for study_id in study_ids if study_id in self._of_study]
        return pd.concat(found) if found else pd.DataFrame({"predicted": []})

    def get(self, study_id: str, study: Study, given: pd.DataFrame) -> pd.DataFrame | None:
        rows = self._of_study.get(study_id)
        return rows if rows is not None and (rows[KEY] == inputs_key(study, given)).all() else None

    def add(self, study_id: str, study: Study, given: pd.DataFrame, rows: pd.DataFrame) -> None:
        self._of_study[study_id] = rows.assign(study_id=study_id, **{KEY: inputs_key(study, given)})
