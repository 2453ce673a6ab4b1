"""One synthetic study before it is written: its series, and a reader's points and grades."""

from dataclasses import dataclass

import numpy as np

from lumbarlib.anatomy import CONDITIONS, LEVELS, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.data.phantom.scanner import Series, plan_axial, plan_sagittal
from lumbarlib.data.phantom.spine import Spine, draw_spine

_CLICK_SD_MM = 0.6
Finding = tuple[str, str]


@dataclass
class Study:
    """`marked_on` names the sequence on which a reader marks each finding; `points` fills in as they do."""

    study_id: int
    spine: Spine
    rng: np.random.Generator
    series: list[Series]
    grades: dict[Finding, int]
    marked_on: dict[Finding, str]
    points: dict[Finding, tuple[int, int, float, float]]

    def new_series_id(self) -> int:
        return int(self.rng.integers(10**8, 2**32))

    def mark(self) -> None:
        """Click each finding on the slice of its sequence that passes nearest to it."""
        for (condition, level), sequence in self.marked_on.items():
            point_mm = self.spine.landmark_mm(condition, LEVELS.index(level))
            slices = [
                (abs(plane.distance_mm(point_mm)), series.series_id, instance, plane)
                for series in self.series
                if series.description == sequence
                for instance, plane in series.planes.items()
            ]
            if slices:
                _, series_id, instance, plane = min(slices, key=lambda item: item[0])
                x, y = plane.patient_to_pixel(point_mm + self.rng.normal(0, _CLICK_SD_MM, 3))
                self.points[condition, level] = (series_id, instance, round(x, 3), round(y, 3))


def plan_study(seed: int, index: int) -> Study:
    """The `index`-th study of a cohort, which does not depend on the cohort's size."""
    rng = np.random.default_rng([seed, index])
    spine = draw_spine(rng)
    findings = [(condition, level) for condition in CONDITIONS for level in LEVELS]
    grades = dict(zip(findings, spine.grades().ravel().tolist(), strict=True))
    marked_on = {finding: CONDITIONS[finding[0]].sequence for finding in findings}
    study = Study(10**6 + index * 100 + int(rng.integers(100)), spine, rng, [], grades, marked_on, {})
    study.series += [plan_sagittal(spine, rng, study.new_series_id(), name) for name in (SAGITTAL_T1, SAGITTAL_T2)]
    study.series.append(plan_axial(spine, rng, study.new_series_id()))
    return study
