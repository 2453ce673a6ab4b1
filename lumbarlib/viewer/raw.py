"""Raw studies for the viewer, graded by a bundle."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import LEVELS, Condition
from lumbarlib.data.cohort import BY_USER
from lumbarlib.data.points import COLUMNS, DISC, PointsFile, completed, no_points, renumbered
from lumbarlib.errors import InputError
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import grade_in_full
from lumbarlib.grading.kept import GradingOptions, KeptGrades
from lumbarlib.imaging.study import Study, open_study
from lumbarlib.localisation.findings import disc_points
from lumbarlib.viewer.case import Case, Maps
from lumbarlib.viewer.pictures import Pictures

MODEL = "Bundle"


def raw_case(study_id: str, study: Study, bundle: Bundle, rows: pd.DataFrame) -> Case:
    """`rows` are the study's from `grade_in_full`. Conditions that the bundle has no classifier for are left out."""
    field_mm = {name: model.recipe.field_mm for model in bundle.models.classifiers for name in model.names}
    rows = rows[rows.condition.isin(field_mm)].assign(model=MODEL, study_id=study_id)
    sequences = {name: condition.sequence for name, condition in bundle.conditions.items()}
    series = {name: {one.number: one.slices for one in chosen} for name, chosen in study.chosen.items()}

    def maps(model: str) -> Maps:
        return bundle.models.saliency(study, rows[rows.predicted.notna()].assign(problem=""))

    notes = [f"{bundle.sets.guarantee} That holds for studies like those that the bundle was calibrated on."]
    notes += [note for note in bundle.card.get("notes", []) if note not in bundle.caveats]
    notes += [f"Series {number}: {kind}. Used as {used or 'nothing'}." for number, kind, used in study.listing()]
    return Case(
        study_id=study_id,
        conditions=bundle.conditions,
        findings=rows.assign(sequence=rows.condition.map(sequences), corrected=rows.placed_by == BY_USER),
        grades=rows,
        pictures=Pictures(series, study.acquisitions),
        field_mm=field_mm,
        maps=maps,
        notes=notes,
    )


@dataclass
class RawStudies:
    """See `Source`. A study is graded when it is opened, unless `kept` has its grades at these very points.

    It is opened with the `--series` and `--points` that `kept` was graded with.
    """

    sources: Mapping[str, Path]
    bundle: Bundle
    points_path: Path
    kept: KeptGrades
    allow_synthetic: bool = False
    _opened: dict[str, Study] = field(default_factory=dict)
    _files: ExitStack = field(default_factory=ExitStack)

    @property
    def study_ids(self) -> list[str]:
        return list(self.sources)

    @property
    def conditions(self) -> Mapping[str, Condition]:
        return self.bundle.conditions

    @cached_property
    def points(self) -> PointsFile:
        stored = self.kept.options
        named = pd.DataFrame([row for options in stored.values() for row in options.points], columns=COLUMNS)
        superseded = {study_id: options.superseded for study_id, options in stored.items()}
        return PointsFile(
            self.points_path, self.conditions, self.study_ids, named.astype(no_points().dtypes), superseded
        )

    def known_grades(self) -> pd.DataFrame:
        return self.kept.of_studies(self.study_ids).assign(model=MODEL)

    def _study(self, study_id: str) -> Study:
        """The last study stays open, with its decoded slices."""
        if study_id not in self._opened:
            self._opened.clear()
            self._files.close()
            override = self.kept.options.get(study_id, GradingOptions()).series
            self._opened[study_id] = self._files.enter_context(open_study(self.sources[study_id], override))
        return self._opened[study_id]

    def open(self, study_id: str) -> Case:
        study, given = self._study(study_id), self.points.of_study(study_id)
        rows = self.kept.get(study_id, study, given)
        if rows is None:
            rows = grade_in_full(self.bundle, study, self.allow_synthetic, given)
            self.kept.add(study_id, study, given, rows)
        return raw_case(study_id, study, self.bundle, rows)

    def renumber(self, study_id: str, step: int) -> None:
        given = self.points.of_study(study_id)
        discs = disc_points(self.bundle.models.localiser, self._study(study_id), given)
        if len(discs) < 3:
            raise InputError("Too few discs were found to number them anew. Move each finding's point instead.")
        discs = renumbered(discs, step)
        for level in LEVELS:  # one that is left without a point would get the finder's, under the old numbering
            discs = completed(discs, level)
        self.points.replace(study_id, pd.concat([discs, renumbered(given[given.condition != DISC], step)]))
