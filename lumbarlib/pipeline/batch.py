"""Many raw studies into one folder, for `lumbar locate` and `lumbar grade`.

A bad study is reported and does not stop the rest. Studies that the folder already holds stay in it: a result is
replaced only by a result of the same study, which is recognised by its pixels and UIDs.
"""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2, slug
from lumbarlib.errors import InputError
from lumbarlib.imaging.identity import describe_identity
from lumbarlib.imaging.kaggle import studies_in
from lumbarlib.imaging.study import Study, open_study
from lumbarlib.parallel import map_studies, torch_workers
from lumbarlib.pipeline import outputs
from lumbarlib.pipeline.batch_state import BatchState, Outcome, describe_positions, load_state
from lumbarlib.tables import write_csv

_SEQUENCES = {"sagittal_t1": SAGITTAL_T1, "sagittal_t2": SAGITTAL_T2, "axial_t2": AXIAL_T2}
_MOST_FAILURES_SHOWN = 20
_PAGES = "html/studies"


class Work(Protocol):
    """What a command does with each study, and with the rows of all. It is sent to every worker process."""

    @property
    def command(self) -> str: ...

    @property
    def table(self) -> str:
        """The name of its main table."""

    @property
    def page_suffix(self) -> str:
        """The file extension of a study's page, with its dot."""

    @property
    def model(self) -> str:
        """A hash of what makes the results. One folder holds the results of one model."""

    def rows(self, study_id: str, study: Study) -> pd.DataFrame:
        """The study's rows, with a `reason` column."""

    def failure(self, rows: pd.DataFrame) -> str:
        """Why the rows hold no result at all, or ""."""

    def rows_of_failure(self, cause: str) -> pd.DataFrame: ...

    def render_page(self, study_id: str, study: Study, rows: pd.DataFrame) -> bytes:
        """The content of the study's page, or no bytes if it has none."""

    def in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows of all studies, as they are to be kept and written."""

    def tables(self, rows: pd.DataFrame, series: pd.DataFrame) -> dict[str, pd.DataFrame]: ...

    def index(self, rows: pd.DataFrame, with_page: set[str], notice: str) -> str:
        """The index page, which shows the text `notice` at its top."""


@dataclass(frozen=True)
class Report:
    """`failures` gives the cause for each study with no new result. `series` lists those of the studies just read."""

    studies: int
    failures: dict[str, str]
    series: pd.DataFrame
    kept_from_before: int


def parse_override(series: Sequence[str], studies: int) -> dict[str, int]:
    """The `--series` options, as `open_study` takes them."""
    pairs = [text.partition("=")[::2] for text in series]
    if not all(slug(name) in _SEQUENCES and number.isdecimal() for name, number in pairs) or (pairs and studies > 1):
        raise InputError(
            f"--series takes NAME=NUMBER for a single study, where NAME is one of {', '.join(_SEQUENCES)}."
        )
    return {_SEQUENCES[slug(name)]: int(number) for name, number in pairs}


def named_studies(sources: Sequence[Path]) -> dict[str, Path]:
    """Each study by its id, which is the name of its folder or zip file, and never comes from a header."""
    named: dict[str, Path] = {}
    for source in (study for given in sources for study in studies_in(given)):
        name = source.resolve().name if source.is_dir() else source.stem
        if named.setdefault(name, source) != source:
            raise InputError(f"{named[name]} and {source} would both be study {name!r}. Rename one.")
    return named


def series_table(study: Study) -> pd.DataFrame:
    return pd.DataFrame(study.listing(), columns=["series", "found", "used_as"])


def _process_study(
    work: Work, study_id: str, source: Path, override: Mapping[str, int], page_directory: Path | None
) -> Outcome:
    """Any error in reading or processing is the study's failure. An error in writing its page stops the batch."""
    try:
        with open_study(source, override) as study:
            rows = work.rows(study_id, study)
            identity = describe_identity(study).assign(study_id=study_id)
            page = work.render_page(study_id, study, rows) if page_directory else b""
            series = series_table(study).assign(study_id=study_id, positions=describe_positions(study))
    except Exception as error:  # only our own messages are passed on, since others can quote a header
        ours = isinstance(error, InputError)
        cause = str(error).removeprefix(f"{source}: ") if ours else f"cannot be read ({type(error).__name__})."
        return Outcome(work.rows_of_failure(cause).assign(study_id=study_id), cause)
    if page_directory and page:
        (page_directory / f"{study_id}{work.page_suffix}").write_bytes(page)
    return Outcome(rows.assign(study_id=study_id), work.failure(rows), series, identity)


def _check_same_model(out: Path, stored: BatchState, work: Work, study_ids: Collection[str]) -> None:
    """The results of another model may only be replaced, all at once, and not added to."""
    if stored.model != work.model and (others := set(stored.rows.study_id) - set(study_ids)):
        raise InputError(
            f"{out}: holds {len(others)} other studies, done with another model or version. "
            "Name them again too, or choose another --out."
        )


def _find_failed_reruns(out: Path, stored: BatchState, work: Work, outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    """The cause for each study that has a stored result and no new one. Raises if a stored result would be lost."""
    failed_reruns = {}
    rerun_rows = stored.rows[stored.rows.study_id.isin(outcomes.keys() & set(stored.series.study_id))]
    for study_id, stored_rows in rerun_rows.groupby("study_id"):
        outcome = outcomes[study_id]
        if "status" in stored_rows and work.failure(stored_rows):
            continue
        if outcome.failure:
            failed_reruns[study_id] = outcome.failure
        elif not stored.holds_same_study(study_id, outcome):
            raise InputError(
                f"{out}: already holds another study named {study_id!r}. Rename it, or choose another --out."
            )
    if failed_reruns and stored.model != work.model:
        raise InputError(
            f"{failure_lines(failed_reruns)}\n{out}: holds results of these studies from another model or version, "
            "which would be lost. Correct the inputs, or choose another --out."
        )
    return failed_reruns


def _describe_failed_reruns(failed_reruns: pd.DataFrame) -> str:
    if failed_reruns.empty:
        return ""
    causes = failure_lines(dict(zip(failed_reruns.study_id, failed_reruns.reason, strict=True)))
    return f"The last run failed for these studies, so their earlier results are shown. {causes}".replace("\n", " · ")


def _publish_state(
    work: Work, state: BatchState, out: Path, staged: Path, html: bool, replaced: Collection[str]
) -> None:
    """Write the tables and the index beside the staged pages. The pages of studies that are not `replaced` stay."""
    tables = work.tables(state.rows, state.series.drop(columns="positions"))
    if not state.failed_reruns.empty:
        tables[f"{work.table}_failed_reruns"] = state.failed_reruns
    for name, table in tables.items():
        write_csv(staged / "tables" / f"{name}.csv", table)
    unchanged_ids = set(state.series.study_id) - set(replaced)
    kept_pages = [path for path in (out / _PAGES).glob(f"*{work.page_suffix}") if path.stem in unchanged_ids]
    if html or kept_pages:
        with_page = {path.stem for path in [*kept_pages, *(staged / _PAGES).iterdir()]}
        index = work.index(state.rows, with_page, _describe_failed_reruns(state.failed_reruns))
        (staged / "html" / "index.html").write_text(index, encoding="utf-8")
    state.save(staged, work.command)
    outputs.publish(out, work.command, staged, keep=[path.relative_to(out).as_posix() for path in kept_pages])


def run_batch(
    work: Work, studies: Mapping[str, Path], out: Path, html: bool, override: Mapping[str, int], workers: int | None
) -> Report:
    """Do `work` on every study, and add the results to `out`.

    A study that fails keeps its stored result, with a note. If no study can be opened and none has a stored result,
    nothing is written.
    """
    with outputs.staging(out) as staged:
        names = [f"tables/{work.table}.csv", "tables/series.csv", *(["html/index.html"] if html else [])]
        outputs.require_free(out, work.command, names)
        stored = load_state(out, work.command, work.table)
        _check_same_model(out, stored, work, studies)

        (staged / _PAGES).mkdir(parents=True)
        page_directory = staged / _PAGES if html else None
        tasks = [(work, name, path.absolute(), override, page_directory) for name, path in studies.items()]
        done = map_studies(_process_study, tasks, work.command.title(), workers or torch_workers())
        outcomes = dict(zip(studies, done, strict=True))
        failures = {name: outcome.failure for name, outcome in outcomes.items() if outcome.failure}
        failed_reruns = _find_failed_reruns(out, stored, work, outcomes)
        listings = [outcome.series for outcome in outcomes.values() if outcome.series is not None]
        if not listings and not failed_reruns:
            raise InputError(failure_lines(failures))

        replacements = {name: outcome for name, outcome in outcomes.items() if name not in failed_reruns}
        state = stored.replace_studies(work.model, replacements, failed_reruns)
        state = replace(state, rows=work.in_order(state.rows))
        for study_id in failed_reruns:
            (staged / _PAGES / f"{study_id}{work.page_suffix}").unlink(missing_ok=True)
            failures[study_id] = f"{failures[study_id].rstrip('.')}. Its earlier result is kept."
        _publish_state(work, state, out, staged, html, replacements)
    new_series = pd.concat(listings) if listings else pd.DataFrame()
    return Report(len(studies), failures, new_series, len(set(state.rows.study_id) - set(replacements)))


def failure_lines(failures: Mapping[str, str]) -> str:
    lines = [f"{study_id}: {cause}" for study_id, cause in failures.items()]
    more = [f"... and {len(lines) - _MOST_FAILURES_SHOWN} more"] if len(lines) > _MOST_FAILURES_SHOWN else []
    return "\n".join(lines[:_MOST_FAILURES_SHOWN] + more)


def summary(report: Report, verb: str, out: Path) -> str:
    """What the command prints. If no study has a result, that is an error, although its rows have been written."""
    lines = []
    if report.studies == 1 and not report.series.empty:
        lines.append(report.series[["series", "found", "used_as"]].to_string(index=False))
    done = f"{verb} {report.studies - len(report.failures)} of {report.studies} studies into {out}."
    lines.append(f"{done} It also holds {report.kept_from_before} from before." if report.kept_from_before else done)
    if len(report.failures) == report.studies:
        raise InputError("\n".join([failure_lines(report.failures), *lines]))
    if report.failures:
        print(failure_lines(report.failures), file=sys.stderr)
    return "\n".join(lines)
