"""A cohort: what is graded in it, the grades, and where its images and points are."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import Condition
from lumbarlib.data.images import ExportedImages, RsnaImages, StudyImages
from lumbarlib.data.labels import FINDING, read_reference, ungraded_codes
from lumbarlib.data.scales import Evidence, Scale, count_codes, infer_scale
from lumbarlib.params import InputParams
from lumbarlib.tables import Sheet

IMAGES = "train_images"  # in RSNA's layout
BY_USER, BY_FINDER = "user", "level finder"  # who placed a point
POINT_COLUMNS = ["study_id", "series_id", "instance_number", "condition", "level", "x", "y"]
SERIES_COLUMNS = ["study_id", "series_id", "series_description"]
REMARK_COLUMNS = [*FINDING, "problem", "detail", "excludes"]


def remarks_of(rows: list[tuple[str, str, str, str, str, bool]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=REMARK_COLUMNS).astype(dict.fromkeys(REMARK_COLUMNS, str) | {"excludes": bool})


@lru_cache(maxsize=1)
def _last_opened(layout: Callable[[Path], StudyImages], source: Path) -> StudyImages:
    return layout(source)


@dataclass(frozen=True)
class Cohort:
    """A cohort's tables. Ids are text.

    Attributes
    ----------
    conditions : what is graded, by name
    labels : `study_id, condition, level, patient_id, label`; `label` is 0-based, and NaN where there is no grade.
        The `split` and `fold` that the user declares, and the `row` of their sheet, are there too if they have any
    points : `POINT_COLUMNS`. A hospital's exports have none until they are placed, and then also `depth_mm`, the
        distance from that slice, `placed_by`, and `annotated`, which marks a person's point for the finding itself
    series : `SERIES_COLUMNS`
    notes : how the tables were read, in sentences
    exports : the folder or zip of each study, or None in RSNA's layout
    remarks : `REMARK_COLUMNS`, for the audit. One about a whole study has "" as its condition and level
    """

    root: Path
    conditions: dict[str, Condition]
    labels: pd.DataFrame
    points: pd.DataFrame
    series: pd.DataFrame
    notes: tuple[str, ...]
    exports: dict[str, Path] | None = None
    remarks: pd.DataFrame = field(default_factory=lambda: remarks_of([]))

    @property
    def has_images(self) -> bool:
        return self.exports is not None or (self.root / IMAGES).is_dir()

    @property
    def gradable(self) -> pd.DataFrame:
        """The rows of `labels` that have a grade, and that no remark excludes."""
        excluded = self.remarks[self.remarks.excludes].set_index(FINDING).index
        labels = self.labels.dropna(subset="label").astype({"label": int})
        return labels[~labels.set_index(FINDING).index.isin(excluded)]

    @property
    def layout(self) -> Callable[[Path], StudyImages]:
        return RsnaImages if self.exports is None else ExportedImages

    def study_folder(self, study_id: str) -> Path:
        """The folder, or the zip, that holds a study."""
        return self.root / IMAGES / study_id if self.exports is None else self.exports[study_id]

    def images(self, study_id: str) -> StudyImages:
        """A study's slices. The last study stays open, so going through its findings reads its headers once."""
        return _last_opened(self.layout, self.study_folder(study_id))


def read_labels_on(
    sheet: Sheet, conditions: pd.Series, declared: Mapping[str, Scale], options: InputParams
) -> tuple[pd.Series, dict[str, Scale]]:
    """A sheet's `label` column as 0-based grades or NaN, and each condition's scale.

    Conditions without a declared scale share the one that their grades imply.
    """
    scales = dict(declared)
    undeclared = [name for name in conditions.unique() if name not in scales]
    if undeclared:
        codes = count_codes(sheet, "label", conditions.isin(undeclared), ungraded_codes(options))
        seen = Evidence(sheet.source, undeclared, codes, Counter(), options.grades, options.first_grade or 0)
        scales = dict.fromkeys(undeclared, infer_scale(seen)) | scales
    grades = read_reference(sheet, conditions, scales, options, options.first_grade, bool(declared or options.grades))
    return grades.where(grades >= 0), scales
