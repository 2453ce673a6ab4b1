"""Give a hospital's cohort its points: the level finder's, or the user's own where there are any."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import XYZ, Condition
from lumbarlib.data.cohort import POINT_COLUMNS, SERIES_COLUMNS, Cohort, remarks_of
from lumbarlib.data.dataset import Dataset, with_store
from lumbarlib.data.exports import read_exports
from lumbarlib.data.labels import FINDING
from lumbarlib.data.points import cohort_points
from lumbarlib.data.scan import Scan
from lumbarlib.errors import InputError
from lumbarlib.files import claimed, file_digest, fingerprint, folder_stamp, is_whole, read_json, write_json
from lumbarlib.imaging.study import Study, open_study
from lumbarlib.parallel import map_studies, torch_workers
from lumbarlib.params import Params
from lumbarlib.sources import SHIPPED_WEIGHTS
from lumbarlib.tables import table_digest

FORMAT_VERSION = 1
_STAGE_VERSION = 2  # raised whenever the same studies would get other points or crops
_PLACED_COLUMNS = [*POINT_COLUMNS, "depth_mm", "placed_by", "annotated", *XYZ]


@dataclass
class _Placed:
    """One study's rows of `points`, `series` and `remarks`, and how many images it has."""

    points: list[list] = field(default_factory=list)
    series: list[list] = field(default_factory=list)
    remarks: list[list] = field(default_factory=list)
    n_images: int = 0
    n_synthetic: int = 0


def _on_its_slice(study: Study, sequence: str, point_mm: np.ndarray) -> tuple[str, int, float, float, float]:
    """The series and the slice that pass nearest to a point, its pixel there, and how far behind that it lies."""
    slices, place = study.acquisitions[sequence].nearest(point_mm)  # type: ignore[misc]
    found = slices[place]
    series = next(series for series in study.chosen[sequence] if found in series.slices)
    x, y = found.plane.patient_to_pixel(point_mm).tolist()
    return str(series.number), series.slices.index(found) + 1, x, y, float(found.plane.distance_mm(point_mm))


def _place_study(study_id: str, source: Path, conditions: dict[str, Condition], given: pd.DataFrame) -> _Placed:
    import torch  # only where points are not yet known, since every chapter opens the cohort

    from lumbarlib.localisation.findings import Localiser, locate_findings

    torch.set_num_threads(1)  # so that the points do not depend on the number of workers
    placed = _Placed()
    try:
        with open_study(source) as study:
            found = locate_findings(Localiser.untrained(conditions), study, given=given)
            for row in found.itertuples():
                keys = [study_id, row.condition, row.level]
                if row.problem:
                    placed.remarks.append([*keys, "no_point", row.problem, True])
                    continue
                if row.doubts:
                    placed.remarks.append([*keys, "point_in_doubt", "; ".join(row.doubts), False])
                point_mm = [row.x_mm, row.y_mm, row.z_mm]
                series_id, instance, *pixel = _on_its_slice(
                    study, conditions[row.condition].sequence, np.array(point_mm)
                )
                origin = (row.placed_by, row.annotated)
                placed.points.append([study_id, series_id, instance, *keys[1:], *pixel, *origin, *point_mm])
            placed.series = [
                [study_id, str(one.number), name] for name, chosen in study.chosen.items() for one in chosen
            ]
            placed.n_images = sum(len(series.slices) for series in study.series)
            placed.n_synthetic = sum(len(series.slices) for series in study.series if series.synthetic)
    except InputError as error:
        cause = str(error).removeprefix(f"{source}: ")
        return _Placed(remarks=[[study_id, "", "", "unreadable_study", cause, True]])
    return placed


def _place_and_keep(
    path: Path, study_id: str, source: Path, conditions: dict[str, Condition], given: pd.DataFrame
) -> None:
    write_json(path, FORMAT_VERSION, asdict(_place_study(study_id, source, conditions, given)))


def _stamp(source: Path) -> object:
    return folder_stamp(source) if source.is_dir() else (source.stat().st_size, source.stat().st_mtime_ns)


def _placed_studies(cohort: Cohort, given: pd.DataFrame, folder: Path, workers: int | None) -> dict[Path, _Placed]:
    """Each study's points, by the file that keeps them. So one corrected point costs one study, and not the cohort."""
    places = [(name, c.sequence, c.offset_mm, c.level_offsets_mm) for name, c in cohort.conditions.items()]
    common = fingerprint(_STAGE_VERSION, file_digest(SHIPPED_WEIGHTS), places)
    given_by_study = dict(iter(given.groupby("study_id")))
    tasks = []
    for study_id in sorted(set(cohort.labels.study_id) & set(cohort.exports or ())):
        source, own = cohort.study_folder(study_id).absolute(), given_by_study.get(study_id, given[:0])
        path = folder / f"{fingerprint(common, study_id, _stamp(source), own.to_numpy().tolist())}.json"
        tasks.append((path, study_id, source, cohort.conditions, own))
    with claimed(folder):
        to_do = [task for task in tasks if not is_whole(task[0])]
        list(map_studies(_place_and_keep, to_do, "Finding the levels", workers or torch_workers()))
    return {path: _Placed(**read_json(path, FORMAT_VERSION)) for path, *_ in tasks}


def prepare_exports(root: Path, cache: Path, params: Params) -> Dataset:
    """Make the cohort that `params.cohort` declares ready. What `cache` holds for these very files is reused."""
    cohort = read_exports(root, params)
    placed = _placed_studies(cohort, cohort_points(cohort, params), cache.absolute() / "points", params.runner.workers)
    studies = list(placed.values())

    in_sheet = cohort.labels[FINDING]
    points = pd.DataFrame([row for study in studies for row in study.points], columns=_PLACED_COLUMNS).merge(in_sheet)
    found = remarks_of([tuple(row) for study in studies for row in study.remarks])
    of_findings = found.merge(in_sheet)
    of_studies = found[found.condition == ""].drop(columns=["condition", "level"]).merge(in_sheet)
    remarks = pd.concat([cohort.remarks, of_studies, of_findings], ignore_index=True)
    if points.empty:
        cause = found.detail[found.excludes].mode()[0] if found.excludes.any() else "no row is of a lumbar level"
        raise InputError(f"{root}: no finding could be placed in its images. The usual reason was: {cause}.")

    series = pd.DataFrame([row for study in studies for row in study.series], columns=SERIES_COLUMNS)
    cohort = replace(cohort, points=points.drop(columns=XYZ), series=series, remarks=remarks)
    scan = Scan(
        problems=[],
        positions_mm=points[XYZ].to_numpy().tolist(),
        n_images=sum(study.n_images for study in studies),
        n_synthetic=sum(study.n_synthetic for study in studies),
    )
    folder = cache / fingerprint([path.name for path in placed], table_digest(points[FINDING]))
    return with_store(cohort, folder, scan, params)
