"""Put a user's points in place of the reader's, in a cohort in RSNA's layout."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lumbarlib.anatomy import XYZ
from lumbarlib.data.cohort import POINT_COLUMNS, Cohort, remarks_of
from lumbarlib.data.cutting import find_plane
from lumbarlib.data.images import StudyImages
from lumbarlib.data.labels import FINDING
from lumbarlib.data.point_checks import check_correction
from lumbarlib.data.points import DISC
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.header import instance_number, read_header


def _of_findings(cohort: Cohort, given: pd.DataFrame) -> pd.DataFrame:
    """A disc's point stands for each labelled finding beside it that has no point of its own."""
    beside = cohort.labels[FINDING].merge(given[given.condition == DISC].drop(columns="condition"))
    offsets_mm = [cohort.conditions[name].offset_mm for name in beside.condition]
    beside[XYZ] += np.reshape(offsets_mm, (-1, 3))
    return pd.concat([given[given.condition != DISC], beside]).drop_duplicates(FINDING)


def _on_a_slice(cohort: Cohort, study_id: str, candidates: list[str], point_mm: np.ndarray) -> list | None:
    """The series, instance and pixel of the nearest slice of these series. Among equally near ones, the first's."""
    images = cohort.images(study_id)
    nearest = Acquisition([images.slices(series_id) for series_id in candidates]).nearest(point_mm)
    if nearest is None:
        return None
    found = nearest[0][nearest[1]]
    instance = instance_number(read_header(found.path), found.frame)
    return [found.path.parent.name, instance, *found.plane.patient_to_pixel(point_mm).tolist()]


def _get_reader_positions(images: StudyImages, points: pd.DataFrame) -> pd.DataFrame:
    """One study's rows of `cohort.points` with their positions in the patient, which are NaN without a slice."""
    positions_mm = np.full((len(points), 3), np.nan)
    slices = {series_id: images.slices(series_id) for series_id in points.series_id.unique()}
    for index, row in enumerate(points.itertuples()):
        if plane := find_plane(images, row.series_id, row.instance_number, slices[row.series_id]):
            positions_mm[index] = plane.pixel_to_patient([row.x, row.y])
    return points.assign(**dict(zip(XYZ, positions_mm.T, strict=True)))


def _check_given_points(cohort: Cohort, given: pd.DataFrame) -> list[tuple[str, str, str, str, str, bool]]:
    """A remark for each point that comes with a reason, or that is implausible beside the reader's points."""
    remarks, reader_rows = [], cohort.points.groupby("study_id").indices
    for study_id, points in given.groupby("study_id"):
        reader_points = _get_reader_positions(
            cohort.images(study_id), cohort.points.iloc[reader_rows.get(study_id, [])]
        )
        for row, point_mm in zip(points.itertuples(), points[XYZ].to_numpy(float), strict=True):
            warnings = check_correction(point_mm, cohort.conditions[row.condition], reader_points, cohort.conditions)
            if detail := "; ".join(filter(None, [row.reason, *warnings])):
                remarks.append((study_id, row.condition, row.level, "point_in_doubt", detail, False))
    return remarks


def with_user_points(cohort: Cohort, given: pd.DataFrame) -> Cohort:
    """Each given point goes onto the nearest slice of its sequence. A finding whose point none shows is excluded."""
    if given.empty:
        return cohort
    given = _of_findings(cohort, given).sort_values(FINDING)
    marked_on = cohort.points.drop_duplicates(FINDING).set_index(FINDING).series_id
    listed = cohort.series.groupby(["study_id", "series_description"]).series_id.agg(list)
    points, remarks = [], _check_given_points(cohort, given)
    for study_id, condition, level, *point_mm in given[[*FINDING, *XYZ]].to_numpy().tolist():
        before = [marked_on[study_id, condition, level]] if (study_id, condition, level) in marked_on else []
        candidates = before + listed.get((study_id, cohort.conditions[condition].sequence), [])
        if place := _on_a_slice(cohort, study_id, list(dict.fromkeys(candidates)), np.array(point_mm)):
            points.append([study_id, *place[:2], condition, level, *place[2:]])
        else:
            remarks.append((study_id, condition, level, "no_point", "no slice shows the point that was given", True))
    kept = cohort.points[~cohort.points.set_index(FINDING).index.isin(given.set_index(FINDING).index)]
    moved = pd.DataFrame(points, columns=POINT_COLUMNS).astype(kept.dtypes)
    return replace(cohort, points=pd.concat([kept, moved], ignore_index=True), remarks=remarks_of(remarks))
