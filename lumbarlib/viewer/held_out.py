"""A run's held-out studies for the viewer, with every model's first run on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lumbarlib import wording
from lumbarlib.anatomy import AXIAL_T2, LEVELS, XYZ, Condition, in_anatomical_order
from lumbarlib.conformal import SetPredictor
from lumbarlib.conformal.applying import calibrated_on_the_other_half, predict_sets
from lumbarlib.data.labels import FINDING
from lumbarlib.data.point_checks import check_correction
from lumbarlib.data.points import PointsFile, cohort_points, completed, renumbered
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.native_slices import extract_native_slices
from lumbarlib.imaging.volume import PLANES, REACH_MM
from lumbarlib.metrics.ranking import leading_model
from lumbarlib.models.spec import is_cross_level
from lumbarlib.predictions import Predictions
from lumbarlib.predictions.table import SLICE_OFFSET
from lumbarlib.search.experiment import Experiment, Repeat
from lumbarlib.viewer.case import Case, Maps
from lumbarlib.viewer.pictures import Pictures

if TYPE_CHECKING:  # torch is needed only for an overlay or a correction
    from lumbarlib.grading.classifier import Classifier

_SAME_POINT_MM = 0.01
_PLACE = ["condition", "level"]


def _move_to_selected_slices(findings: pd.DataFrame, grades: pd.DataFrame, pictures: Pictures) -> pd.DataFrame:
    """The findings with each point on the slice that decided its grade. `grades` has one model's row for each."""
    findings = findings.copy()
    offsets = grades.reindex(columns=[SLICE_OFFSET])[SLICE_OFFSET].fillna(0).astype(int)
    for row, offset in zip(findings.itertuples(), offsets, strict=True):
        point_mm = np.array([row.x_mm, row.y_mm, row.z_mm])
        if offset and (slices := extract_native_slices(pictures.acquisitions[row.sequence], point_mm)):
            findings.loc[row.Index, XYZ] = slices.centres_mm[PLANES // 2 + offset]
    return findings


@dataclass
class HeldOutStudies:
    """See `Source`. `predictions` are those of one scale of the `experiment`, whose own files are never changed."""

    experiment: Experiment
    predictions: Predictions
    points_path: Path
    method: str
    alpha: float
    _loaded: dict[Path, Classifier] = field(default_factory=dict)

    @cached_property
    def _first_runs(self) -> dict[str, pd.DataFrame]:
        leader = leading_model(self.predictions, self.experiment.params.rank_by)
        models = dict.fromkeys([leader, *self.predictions.models])
        return {model: self.predictions.first_run(model) for model in models}

    @cached_property
    def _predictors(self) -> dict[str, dict[str, SetPredictor]]:
        """For each model and patient."""
        options = (self.predictions.grade_names, self.method, self.alpha)
        return {model: calibrated_on_the_other_half(rows, *options) for model, rows in self._first_runs.items()}

    def _with_sets(self, rows: pd.DataFrame, model: str) -> pd.DataFrame:
        parts = []
        for predictor, own in rows.groupby(rows.patient_id.map(self._predictors[model]), sort=False):
            parts.append(own.assign(in_set=predict_sets(predictor, own).tolist(), model=model))
        return pd.concat(parts)

    @cached_property
    def _grades(self) -> pd.DataFrame:
        return pd.concat([self._with_sets(rows, model) for model, rows in self._first_runs.items()], ignore_index=True)

    def known_grades(self) -> pd.DataFrame:
        return self._grades

    @cached_property
    def study_ids(self) -> list[str]:
        return sorted(self._grades.study_id.unique(), key=wording.natural_order)

    @cached_property
    def conditions(self) -> Mapping[str, Condition]:
        declared = self.experiment.dataset.conditions()
        return {name: declared[name] for name in in_anatomical_order(self._grades.condition.unique())}

    @cached_property
    def points(self) -> PointsFile:
        cohort = self.experiment.dataset.cohort
        original = cohort_points(cohort, self.experiment.params)
        return PointsFile(self.points_path, cohort.conditions, cohort.labels.study_id.unique(), original)

    def _findings(self, study_id: str) -> pd.DataFrame:
        """The study's labelled findings of every scale, at their corrected points where they have any."""
        audit = self.experiment.dataset.audit.findings
        declared = self.experiment.dataset.conditions()
        rows = audit[(audit.study_id == study_id) & audit.label.notna() & audit.level.isin(LEVELS)]
        rows = rows[rows.condition.isin(declared)].reset_index(drop=True)
        given = rows[_PLACE].merge(self.points.of_study(study_id), how="left")
        corrected = given.x_mm.notna() & ~(np.linalg.norm(given[XYZ] - rows[XYZ], axis=1) <= _SAME_POINT_MM)
        rows["point_warnings"] = self._collect_warnings(rows, given[corrected])
        rows.loc[corrected, XYZ] = given.loc[corrected, XYZ]
        usual = rows.condition.map({name: condition.sequence for name, condition in declared.items()})
        sequence = rows.series_description.replace("", None).fillna(usual)
        return rows.assign(sequence=sequence, corrected=corrected)

    def _collect_warnings(self, findings: pd.DataFrame, corrections: pd.DataFrame) -> list[str]:
        """For each of a study's findings, what speaks against its point: the audit's remarks, or the correction's."""
        cohort = self.experiment.dataset.cohort
        remarks = findings[FINDING].merge(cohort.remarks).groupby(_PLACE).detail.agg("; ".join).to_dict()
        for row, point_mm in zip(corrections.itertuples(), corrections[XYZ].to_numpy(float), strict=True):
            warnings = check_correction(point_mm, cohort.conditions[row.condition], findings, cohort.conditions)
            remarks[row.condition, row.level] = "; ".join(filter(None, [row.reason, *warnings]))
        return [remarks.get(key, "") for key in zip(findings.condition, findings.level, strict=True)]

    def _pictures(self, study_id: str, findings: pd.DataFrame) -> Pictures:
        """Of several sagittal series of one sequence, those that no finding is marked on are left out."""
        cohort = self.experiment.dataset.cohort
        listed = cohort.series[cohort.series.study_id == study_id].drop_duplicates("series_id")
        images, series = cohort.images(study_id), {}
        for sequence in {*findings.sequence, *(condition.other_sequence for condition in self.conditions.values())}:
            marked = findings.series_id[findings.sequence == sequence].dropna().unique().tolist()
            of_sequence = listed.series_id[listed.series_description == sequence].tolist()
            shown = dict.fromkeys(marked + of_sequence if sequence == AXIAL_T2 else marked or of_sequence[:1])
            numbers = {name: i + 1 for i, name in enumerate(dict.fromkeys([*listed.series_id, *shown]))}
            series[sequence] = {numbers[name]: images.slices(name) for name in shown}
        return Pictures(series, {sequence: Acquisition(list(own.values())) for sequence, own in series.items()})

    def _jobs(self, model: str, study_id: str) -> list[Repeat]:
        """The jobs that predicted this study for a model, if they can grade other points too."""
        if self.experiment.params.training.inputs == "crop":
            return []
        return [
            repeat
            for repeat in self.experiment.repeats
            if (repeat.group, repeat.model, str(repeat.run)) == ("main", model, self._first_runs[model].run.iloc[0])
            and repeat.job.keep_weights
            and repeat.conditions[0] in self.conditions
            and study_id in set(repeat.job.task.findings.query("split == 'test'").study_id)
        ]

    def _classifiers(self, model: str, study_id: str) -> list[Classifier]:
        jobs = [repeat.job for repeat in self._jobs(model, study_id)]
        for job in jobs:
            from lumbarlib.grading.classifier import Classifier

            if job.folder not in self._loaded and (classifier := Classifier.of_job(job)):
                self._loaded[job.folder] = classifier
        return [self._loaded[job.folder] for job in jobs if job.folder in self._loaded]

    @staticmethod
    def _gradable(classifier: Classifier, findings: pd.DataFrame, pictures: Pictures) -> pd.DataFrame:
        """The findings that a slice shows, in stacks from L1/L2 down. A cross-level model needs whole stacks."""
        rows = findings[findings.condition.isin(classifier.names) & findings.x_mm.notna()]
        rows = rows[(rows.reason == "") | rows.corrected].sort_values(_PLACE)
        rows = rows[[*FINDING, "patient_id", "label", *XYZ]].assign(annotated=rows.annotated | rows.corrected)
        rows = classifier.cut(pictures.acquisitions, rows).findings
        if is_cross_level(classifier.config.family):
            rows = rows[rows.groupby("condition")["level"].transform("size") == len(LEVELS)]
        return rows

    def _graded(self, model: str, findings: pd.DataFrame, pictures: Pictures) -> pd.DataFrame:
        """A model's `Case.grades`: its stored predictions, but for the conditions in which a point was corrected."""
        study_id = findings.study_id.iloc[0]
        rows = self._grades[(self._grades.model == model) & (self._grades.study_id == study_id)]
        moved = findings[findings.condition.isin(findings.condition[findings.corrected])]
        classifiers = self._classifiers(model, study_id) if len(moved) else []
        parts = [rows.merge(findings[~findings.corrected][FINDING])]
        for classifier in classifiers:
            again = classifier.predict(
                classifier.cut(pictures.acquisitions, self._gradable(classifier, moved, pictures))
            )
            if len(again) and again.patient_id.iloc[0] in self._predictors[model]:
                parts.insert(0, self._with_sets(again, model))
        results = pd.concat(parts).drop_duplicates(FINDING).drop(columns=["label", "patient_id", *XYZ], errors="ignore")
        rows = findings[[*FINDING, "label", "reason", "corrected", "point_warnings"]]
        rows = rows.merge(results, how="left").assign(model=model)
        can_grade = {name for classifier in classifiers for name in classifier.names}
        return rows.assign(reasons=[self._reasons(row, row.condition in can_grade) for row in rows.itertuples()])

    def _reasons(self, row: pd.Series, can_grade: bool) -> list[str]:
        if pd.notna(row.predicted):
            of_point = row.point_warnings.split("; ") if row.point_warnings else []
            return of_point + wording.doubts_of_set(row.in_set, int(row.predicted), self.predictions.grade_names)
        if not row.corrected:
            return [f"the audit excluded it: {row.reason}" if row.reason else "this model has no prediction for it"]
        if can_grade:
            return ["no slice shows the corrected point, or one of the other levels that this model needs"]
        return ["the point is saved, but grading it needs this job's weights and inputs in millimetres"]

    def _maps(self, findings: pd.DataFrame, pictures: Pictures, model: str) -> Maps:
        found: Maps = {}
        for classifier in self._classifiers(model, findings.study_id.iloc[0]):
            from lumbarlib.grading.saliency import saliency

            rows = self._gradable(classifier, findings, pictures)
            found |= saliency([classifier], classifier.cut(pictures.acquisitions, rows))
        return found

    def open(self, study_id: str) -> Case:
        findings = self._findings(study_id)
        findings = findings[findings.condition.isin(self.conditions)]
        pictures, recipe = self._pictures(study_id, findings), self.experiment.params.training
        predictor = next(iter(next(iter(self._predictors.values())).values()))
        grades = [self._graded(model, findings, pictures) for model in self._first_runs]
        findings = _move_to_selected_slices(findings, grades[0], pictures)
        return Case(
            study_id=study_id,
            conditions=self.conditions,
            findings=findings,
            grades=pd.concat(grades),
            pictures=pictures,
            field_mm=dict.fromkeys(self.conditions, None if recipe.inputs == "crop" else recipe.field_mm),
            maps=partial(self._maps, findings, pictures),
            notes=[f"{predictor.guarantee} The sets of each half of the patients are calibrated on the other half."],
        )

    def renumber(self, study_id: str, step: int) -> None:
        """A point that is continued past the end goes onto the nearest slice, as training would put it."""
        findings = self._findings(study_id)
        pictures, end = self._pictures(study_id, findings), LEVELS[0 if step > 0 else -1]
        points = completed(renumbered(findings.assign(reason=findings.point_warnings).dropna(subset=XYZ), step), end)
        for row in points[points.level == end].itertuples():
            point_mm = points.loc[row.Index, XYZ].to_numpy(float)
            if (index := pictures.nearest(row.sequence, point_mm)) is not None:
                plane = pictures.located(row.sequence, index).plane
                if abs(distance_mm := plane.distance_mm(point_mm)) <= REACH_MM:
                    points.loc[row.Index, XYZ] = point_mm - distance_mm * plane.normal
        self.points.replace(study_id, points)
