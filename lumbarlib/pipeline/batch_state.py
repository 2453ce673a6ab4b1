"""What `lumbar locate` and `lumbar grade` store in `work/<command>/`, so that a later run can add studies."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lumbarlib.files import fingerprint, is_whole
from lumbarlib.imaging.identity import IDENTITY_COLUMNS, is_same_study
from lumbarlib.imaging.study import Study
from lumbarlib.tables import without_apostrophe


@dataclass(frozen=True)
class Outcome:
    """One study's rows, and why they hold no result or "". The other fields are None if it could not be opened."""

    rows: pd.DataFrame
    failure: str
    series: pd.DataFrame | None = None
    identity: pd.DataFrame | None = None


def describe_positions(study: Study) -> list[str]:
    """A hash of the slice positions of each series."""
    return [fingerprint(sorted(series.places)) for series in study.series]


def _replace_rows(table: pd.DataFrame, study_ids: Collection[str], new: Iterable[pd.DataFrame | None]) -> pd.DataFrame:
    """`table` without the rows of `study_ids`, followed by the `new` tables, with `study_id` as the first column."""
    kept = table[~table.study_id.isin(study_ids)]
    parts = [part for part in (kept, *new) if part is not None and len(part)]
    joined = pd.concat(parts or [kept], ignore_index=True)
    return joined[["study_id", *joined.columns.drop("study_id")]]


@dataclass(frozen=True)
class BatchState:
    """The studies of one output directory. Every table has a `study_id` column.

    Attributes
    ----------
    model : the hash of the model that made `rows`, or "" if it is not known
    rows : the results
    series : the series of each study that could be opened, with their `positions`
    identities : see `describe_identity`. Studies that an earlier release stored have no row
    failed_reruns : the `reason` for each study whose last run failed, so that `rows` has its earlier result
    """

    model: str
    rows: pd.DataFrame
    series: pd.DataFrame
    identities: pd.DataFrame
    failed_reruns: pd.DataFrame

    def holds_same_study(self, study_id: str, outcome: Outcome) -> bool:
        """Whether the study that is stored under `study_id` is the one that gave `outcome`."""
        assert outcome.identity is not None and outcome.series is not None
        stored_identity = self.identities[self.identities.study_id == study_id]
        if len(stored_identity):
            return is_same_study(stored_identity, outcome.identity)
        # An earlier release stored only positions. Those of unused series, such as localisers, are not evidence.
        used_series = self.series[(self.series.study_id == study_id) & (self.series.used_as != "")]
        return bool(used_series.positions.isin(outcome.series.positions).any())

    def replace_studies(
        self, model: str, outcomes: Mapping[str, Outcome], failed_reruns: Mapping[str, str]
    ) -> BatchState:
        """The state with `outcomes` in place of the stored results of the same ids, and `failed_reruns` recorded."""
        reasons = pd.DataFrame(failed_reruns.items(), columns=["study_id", "reason"])
        return BatchState(
            model=model,
            rows=_replace_rows(self.rows, outcomes, (outcome.rows for outcome in outcomes.values())),
            series=_replace_rows(self.series, outcomes, (outcome.series for outcome in outcomes.values())),
            identities=_replace_rows(self.identities, outcomes, (outcome.identity for outcome in outcomes.values())),
            failed_reruns=_replace_rows(self.failed_reruns, {*outcomes, *failed_reruns}, [reasons]),
        )

    def save(self, out: Path, command: str) -> None:
        directory = out / "work" / command
        directory.mkdir(parents=True)
        self.rows.assign(model=self.model).to_parquet(directory / "rows.parquet")
        self.series.to_parquet(directory / "series.parquet")
        self.identities.to_parquet(directory / "identities.parquet")
        self.failed_reruns.to_parquet(directory / "failed_reruns.parquet")


def _read_table(out: Path, command: str, name: str, columns: Iterable[str] = ()) -> pd.DataFrame:
    """A stored table or, if it is absent or truncated, an empty one with `study_id` and `columns`."""
    path = out / "work" / command / f"{name}.parquet"
    return pd.read_parquet(path) if is_whole(path) else pd.DataFrame(columns=["study_id", *columns], dtype=str)


def stored_rows(out: Path, command: str, model: str) -> pd.DataFrame | None:
    """The rows of all studies that a command has stored in `out`, if `model` made them."""
    rows = _read_table(out, command, "rows", ["model"])
    return rows.drop(columns="model") if len(rows) and (rows.model == model).all() else None


def load_state(out: Path, command: str, table_name: str) -> BatchState:
    """The state of `out`, which may be empty. Without stored rows, `rows` has only the ids of the main CSV table."""
    rows = _read_table(out, command, "rows", ["model"])
    series = _read_table(out, command, "series", ["used_as", "positions"])
    model = rows.model.iloc[0] if len(rows) and len(series) else ""
    if rows.empty and (csv_path := out / "tables" / f"{table_name}.csv").exists():
        rows = pd.read_csv(csv_path, usecols=["study_id"], dtype=str, keep_default_na=False).map(without_apostrophe)
    return BatchState(
        model=model,
        rows=rows.drop(columns="model", errors="ignore"),
        series=series,
        identities=_read_table(out, command, "identities", IDENTITY_COLUMNS),
        failed_reruns=_read_table(out, command, "failed_reruns", ["reason"]),
    )
