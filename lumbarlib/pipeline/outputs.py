"""How results reach an output folder: made apart, and moved in only when all are complete.

A ledger says which command wrote each file, with a hash of what it wrote. A file that is not in the ledger, or that
has been changed since, is the user's, and is never overwritten or deleted.
"""

import errno
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lumbarlib.errors import InputError
from lumbarlib.files import claimed, file_digest, is_whole, read_json, write_json
from lumbarlib.pipeline.chapters import chapters_of
from lumbarlib.pipeline.signals import defer_termination

FORMAT_VERSION = 1
NOTEBOOK = "a notebook"  # the writer of what a chapter saves when it is run by hand
_LEDGER = "work/written.json"
_FOLDERS = ("html", "tables", "figures", "work")
_BUNDLE_MANIFEST = "bundle/bundle.json"
_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Entry(NamedTuple):
    """While a file is being replaced it has two `digests`, since a crash may leave either."""

    command: str
    digests: list[str]


def open_folder(out: Path) -> None:
    """Make `out` a run folder, unless it looks like the output of something else."""
    mark = out / "work" / "lumbarlib"
    try:
        if not mark.exists():
            for name in (name for name in _FOLDERS if (out / name).exists() and any((out / name).iterdir())):
                raise InputError(f"{out}: already has a {name} folder that lumbar did not write. Choose another --out.")
            mark.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{out}: cannot be used as the output folder ({error.strerror}). Choose another --out."
        ) from None


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _ledger_of_0_1_0(out: Path) -> dict[str, Entry]:
    """0.1.0 kept a list of files for each chapter, and none of its pages or executed notebooks."""
    lists = {path.stem: path.read_text(encoding="utf-8").splitlines() for path in out.glob("work/lumbarlib/*.txt")}
    telltale = {"book": "inputs", "grade": "grade", "evaluate": "summary", "conformal": "conformal", "audit": "audit"}
    ledger: dict[str, str] = {}
    for command in (command for command in reversed(telltale) if telltale[command] in lists):
        for chapter in [chapter.name for chapter in chapters_of(command)] or [command]:
            ledger |= dict.fromkeys([*lists.get(chapter, ()), f"notebooks/{chapter}.ipynb"], command)
        if (index := out / "html" / "index.html").exists():
            built = index.stat().st_mtime + 60  # anything newer was put there afterwards
            pages = [name for name in _files_in(out / "html") if (out / "html" / name).stat().st_mtime < built]
            ledger |= {f"html/{name}": command for name in pages}
    return {name: Entry(by, [file_digest(out / name)]) for name, by in ledger.items() if (out / name).is_file()}


def read_ledger(out: Path) -> dict[str, Entry]:
    """The entry of each file that a command or a notebook wrote, by its path within `out`."""
    if not (out / _LEDGER).exists():
        return _ledger_of_0_1_0(out)
    return {name: Entry(*entry) for name, entry in read_json(out / _LEDGER, FORMAT_VERSION)["files"].items()}


def _is_unchanged(path: Path, entry: Entry) -> bool:
    """A file that has been cut short counts as unchanged, since it is of no use to anyone."""
    return path.is_file() and (file_digest(path) in entry.digests or not is_whole(path))


def is_intact(out: Path, command: str) -> bool:
    """Whether every file that a command wrote is still there, exactly as it was written."""
    written = {name: entry for name, entry in read_ledger(out).items() if entry.command == command}
    return all((out / name).is_file() and [file_digest(out / name)] == entry.digests for name, entry in written.items())


def _supersedes(command: str, writer: str) -> bool:
    """Whether a command's results take the place of another writer's. A book holds the whole audit."""
    return writer in (command, NOTEBOOK) or (command, writer) == ("book", "audit")


def require_free(out: Path, command: str, names: Iterable[str]) -> None:
    """Stop unless `command` may write these files."""
    _require_free(out, read_ledger(out), command, names)


def _require_free(out: Path, ledger: dict[str, Entry], command: str, names: Iterable[str]) -> None:
    for name in (name for name in names if os.path.lexists(out / name)):
        if name not in ledger:
            raise InputError(f"{out / name}: was not written by lumbar. Move it away, or choose another --out.")
        if not _supersedes(command, writer := ledger[name].command):
            raise InputError(f"{out}: holds the results of `lumbar {writer}`, such as {name}. Choose another --out.")
        if not _is_unchanged(out / name, ledger[name]):
            raise InputError(f"{out / name}: was changed after lumbar wrote it. Move or delete it, and run again.")


def publish(out: Path, command: str, staged: Path, keep: Collection[str] | None = ()) -> None:
    """Move the files below `staged` into `out`, and then remove what the command wrote before and has not replaced.

    Files named in `keep` are not removed, and with None none is. The first write of the ledger commits the
    results: if the process is killed after it, the next `staging` of `out` moves in the remaining files.
    """
    with claimed(out / "work" / "ledger"), defer_termination():
        new = {name: Entry(command, [file_digest(staged / name)]) for name in _files_in(staged)}
        ledger = read_ledger(out)
        _require_free(out, ledger, command, new)
        either = {name: Entry(command, ledger[name].digests + new[name].digests) for name in new.keys() & ledger.keys()}
        write_json(out / _LEDGER, FORMAT_VERSION, {"files": ledger | new | either})
        _move_files(staged, out, new)
        for name in () if keep is None else ledger.keys() - new.keys() - set(keep):
            if ledger[name].command != NOTEBOOK and _supersedes(command, ledger[name].command):
                _remove_if_unchanged(out / name, ledger.pop(name), out)
        write_json(out / _LEDGER, FORMAT_VERSION, {"files": ledger | new})


def _move_files(staged: Path, out: Path, names: Collection[str]) -> None:
    """A bundle has no manifest while its files are replaced, so a mixture of two bundles can never be loaded."""
    if _BUNDLE_MANIFEST in names:
        (out / _BUNDLE_MANIFEST).unlink(missing_ok=True)
    for name in sorted(names, key=lambda name: (not name.startswith("bundle/"), name == _BUNDLE_MANIFEST)):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(out / name)


def _resume_publish(out: Path, staged: Path) -> None:
    """Move in the staged files that a killed `publish` had committed, which are those whose digest the ledger has."""
    if not (names := _files_in(staged)):
        return
    with claimed(out / "work" / "ledger"):
        ledger = read_ledger(out)
        committed = [
            name
            for name in names
            if name in ledger
            and file_digest(staged / name) == ledger[name].digests[-1]
            and (not os.path.lexists(out / name) or _is_unchanged(out / name, ledger[name]))
        ]
        _move_files(staged, out, committed)


def _remove_if_unchanged(path: Path, entry: Entry, out: Path) -> None:
    if _is_unchanged(path, entry):
        path.unlink()
        with suppress(OSError):  # the first folder that is not empty ends this
            for folder in path.relative_to(out).parents[:-1]:
                (out / folder).rmdir()


def notebook_folder(out: Path) -> Path:
    """Where a chapter that is run by hand saves its files: apart from a command's results, if `out` has any."""
    finished = any(entry.command != NOTEBOOK for entry in read_ledger(out).values())
    return out / "drafts" if finished else out


@contextmanager
def from_notebook(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files then move to `folder`. Nothing there is removed."""
    (folder / "work").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".draft", ".", folder / "work") as staged:
        yield Path(staged)
        publish(folder, NOTEBOOK, Path(staged), keep=None)


def staged_folder(out: Path) -> Path:
    return (out / "work" / "staged").absolute()


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Keep other commands out of a run folder, and yield an empty folder inside it in which to make results."""
    open_folder(out)
    with claimed(out / "work", wait=False) as mine:
        if not mine:
            raise InputError(f"{out}: another lumbar command is using this folder. Wait for it, or choose another.")
        staged = staged_folder(out)
        _resume_publish(out, staged)
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            yield staged
        except OSError as error:
            if error.errno not in _NO_SPACE_ERRORS:
                raise
            raise OSError(
                error.errno,
                f"writing the results to {out} failed: {os.strerror(error.errno)}. Earlier results are unchanged. "
                "Free some space, or choose another --out.",
            ) from error
        shutil.rmtree(staged)  # after a failure it stays, with the notebook that holds the traceback
