"""A cohort made ready for training: audited, cropped and split, with the slow parts kept in the run folder."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import Condition
from lumbarlib.data import rsna
from lumbarlib.data.audit import Audit, audit_cohort
from lumbarlib.data.cohort import IMAGES, Cohort
from lumbarlib.data.exports import read_exports
from lumbarlib.data.labels import FINDING, matched_ids
from lumbarlib.data.marking import with_user_points
from lumbarlib.data.points import cohort_points
from lumbarlib.data.scan import Scan, scan_cohort
from lumbarlib.data.splits import draw_splits, folds_of
from lumbarlib.data.store import RoiStore, build_store
from lumbarlib.errors import InputError
from lumbarlib.files import fingerprint, folder_stamp, is_whole, read_json, write_json
from lumbarlib.params import InputParams, Params, SplitParams
from lumbarlib.tables import table_digest

# Each is raised when its stage gives other results. A job goes by its stored pixels, and reruns only if they change.
_CROPS_VERSION, _VOLUMES_VERSION, _SCAN_VERSION = "0.1.0", 2, 2


@dataclass(frozen=True)
class Dataset:
    """`scan` and `store` are None for a cohort of tables alone. `folds` is `[None]` without cross-validation."""

    cohort: Cohort
    folder: Path
    scan: Scan | None
    audit: Audit
    splits: pd.DataFrame
    folds: list[int | None]
    options: InputParams
    _stores: dict[str, RoiStore] = field(repr=False)

    @property
    def synthetic(self) -> bool:
        """Whether every image says that it is of the phantom. Nothing else makes data synthetic."""
        return self.scan is not None and 0 < self.scan.n_images == self.scan.n_synthetic

    @property
    def store(self) -> RoiStore | None:
        """The store of paper 1's crops."""
        return self._stores.get("crop")

    def roi_store(self, kind: str = "crop", workers: int | None = None) -> RoiStore:
        """A store of this cohort, built on first use and mapped once. All kinds have the same rows."""
        if self.store is None:
            raise InputError(f"{self.cohort.root}: has no {IMAGES} folder. Training needs the images.")
        if kind not in self._stores:
            self._stores[kind] = build_store(self.cohort, self.folder / f"{kind}-{_VOLUMES_VERSION}", kind, workers)
        return self._stores[kind]

    @cached_property
    def _findings(self) -> dict[str, tuple[pd.DataFrame, dict[str, Condition]]]:
        found = {rsna.LABELS: (self.audit.usable, self.cohort.conditions)}
        if has_four_grades(self.cohort):
            options = InputParams(grades=4, first_grade=self.options.first_grade, ungraded=self.options.ungraded)
            labels = rsna.read_labels(self.cohort.root / rsna.FOUR_GRADE_LABELS, options, SplitParams(from_sheet=False))
            table = labels.table[[*FINDING, "label"]].dropna()
            table["study_id"] = matched_ids([self.cohort.labels.study_id, table.study_id])[1]
            relabelled = self.audit.usable.drop(columns="label").merge(table).astype({"label": int})
            names = next(iter(labels.grade_names.values()))
            conditions = {name: replace(c, grade_names=names) for name, c in self.cohort.conditions.items()}
            found[rsna.FOUR_GRADE_LABELS] = (relabelled, conditions)
        return found

    def conditions(self, label_file: str = rsna.LABELS) -> dict[str, Condition]:
        """The cohort's conditions, on the scales of its main labels or of its four-grade ones."""
        return self._findings[label_file][1]

    def findings(self, label_file: str, condition: str, split: str) -> pd.DataFrame:
        """A condition's usable findings, with their part in one column of the splits."""
        findings, _ = self._findings[label_file]
        parts = self.splits[["study_id", split]].rename(columns={split: "split"})
        chosen = findings.loc[findings.condition == condition, [*FINDING, "patient_id", "label", "crop", "annotated"]]
        return chosen.astype({"crop": int}).merge(parts).sort_values(FINDING, ignore_index=True)


def has_four_grades(cohort: Cohort) -> bool:
    return cohort.exports is None and (cohort.root / rsna.FOUR_GRADE_LABELS).is_file()


def read_tables(root: Path, params: Params) -> Cohort:
    """The cohort at `root`, as `params.cohort` declares it or else in RSNA's layout. No image is opened."""
    if params.cohort.sheet:
        return read_exports(root, params)
    return rsna.read_cohort(root, params.input, params.split)


def with_store(cohort: Cohort, folder: Path, scan: Scan | None, params: Params) -> Dataset:
    """Crop, audit and split a cohort that has its points. `folder` is named after its images and points."""
    stores = {"crop": build_store(cohort, folder / "crop", "crop", params.runner.workers)} if scan else {}
    audit = audit_cohort(cohort, scan, stores.get("crop"))
    repeats = max(params.repeats, params.comparison.repeats)
    splits = draw_splits(audit.usable, params.split, repeats, params.seed)
    return Dataset(cohort, folder, scan, audit, splits, folds_of(audit.usable, params.split), params.input, stores)


def prepare(root: Path, cache: Path, params: Params) -> Dataset:
    """Make a cohort in RSNA's layout ready. What `cache` holds for these very files is reused."""
    cohort = rsna.read_cohort(root, params.input, params.split)
    if not cohort.has_images:
        return with_store(cohort, cache, None, params)
    cohort = with_user_points(cohort, cohort_points(cohort, params))
    files = folder_stamp(root / IMAGES)
    folder = cache / fingerprint(_CROPS_VERSION, table_digest(cohort.points), table_digest(cohort.series), files)
    headers = folder / f"headers-{_SCAN_VERSION}.json"
    if not is_whole(headers):
        write_json(headers, 1, asdict(scan_cohort(cohort, params.runner.workers)))
    return with_store(cohort, folder, Scan(**read_json(headers, 1)), params)
