"""Nothing that a command or a user has put in a folder is lost."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from lumbarlib.cli import main
from lumbarlib.data.phantom import write_phantom
from lumbarlib.errors import InputError
from lumbarlib.pipeline import outputs

LUMBAR = [sys.executable, "-c", "import sys; from lumbarlib.cli import main; sys.exit(main())"]
RESULTS = ("html", "tables", "figures", "predictions", "bundle", "notebooks")


def results(out):
    paths = (path for name in RESULTS for path in (out / name).rglob("*") if path.is_file())
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}


def publish(out, command, files):
    with outputs.staging(out) as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_text(text)
        outputs.publish(out, command, staged)


@pytest.fixture
def predictions(make_table, tmp_path):
    make_table(20).to_csv(tmp_path / "p.csv", index=False)
    return str(tmp_path / "p.csv")


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    publish(tmp_path, "evaluate", {"tables/a.csv": "1", "html/old/b.html": "1", "html/edited.html": "1"})
    publish(tmp_path, "conformal", {"tables/c.csv": "2"})
    (tmp_path / "html" / "mine.txt").write_text("mine")
    (tmp_path / "html" / "edited.html").write_text("mine")
    publish(tmp_path, "evaluate", {"tables/a.csv": "3"})
    expected = {"tables/a.csv": b"3", "tables/c.csv": b"2", "html/mine.txt": b"mine", "html/edited.html": b"mine"}
    assert results(tmp_path) == expected
    assert not (tmp_path / "html" / "old").exists()


@pytest.mark.parametrize(
    "name",
    ["predictions/main.csv", "notebooks/summary.ipynb", "tables/conformal.csv", "html/page.html", "tables/a.csv"],
)
def test_a_users_file_or_edit_stops_the_command_before_anything_is_replaced(tmp_path, name):
    publish(tmp_path, "book", {"tables/a.csv": "1", "figures/z.png": "1"})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = results(tmp_path)
    with pytest.raises(InputError, match=f"{name}: was (not written by|changed after) lumbar"):
        publish(tmp_path, "book", {"figures/z.png": "2", name: "2"})
    assert results(tmp_path) == before


def test_a_crash_while_files_are_moved_in_leaves_each_whole_and_the_folder_usable(tmp_path, monkeypatch):
    publish(tmp_path, "book", {"tables/a.csv": "old", "tables/b.csv": "old"})
    replace = type(tmp_path).replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(tmp_path), "replace", lambda a, b: 1 / 0 if b.name == "b.csv" else replace(a, b))
        publish(tmp_path, "book", {"tables/a.csv": "new", "tables/b.csv": "new"})
    assert results(tmp_path) == {"tables/a.csv": b"new", "tables/b.csv": b"old"}
    publish(tmp_path, "book", {"tables/a.csv": "newer", "tables/b.csv": "newer"})
    assert set(results(tmp_path).values()) == {b"newer"}


@pytest.mark.parametrize("moved_count", range(4))
def test_the_next_command_completes_an_interrupted_publish(tmp_path, monkeypatch, moved_count):
    names = ["bundle/bundle.json", "bundle/sets.json", "bundle/weights.bin", "tables/a.csv"]
    publish(tmp_path, "adapt", dict.fromkeys(names, "1"))
    replace, move_indices = type(tmp_path).replace, itertools.count()

    def fail_at_move(source, target):
        if "staged" in source.parts and next(move_indices) == moved_count:
            raise SystemExit
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(type(tmp_path), "replace", fail_at_move)
        publish(tmp_path, "adapt", dict.fromkeys(names, "2"))
    bundle = {name: content for name, content in results(tmp_path).items() if name.startswith("bundle/")}
    assert "bundle/bundle.json" not in bundle or len(set(bundle.values())) == 1
    with outputs.staging(tmp_path):
        assert results(tmp_path) == dict.fromkeys(names, b"2")


def test_uncommitted_staged_files_are_discarded(tmp_path):
    publish(tmp_path, "adapt", {"tables/a.csv": "1"})
    with pytest.raises(SystemExit), outputs.staging(tmp_path) as staged:
        (staged / "tables").mkdir()
        (staged / "tables" / "a.csv").write_text("2")
        raise SystemExit
    with outputs.staging(tmp_path):
        assert results(tmp_path) == {"tables/a.csv": b"1"}


def test_a_signal_during_publish_is_delivered_after_it(tmp_path, monkeypatch):
    replace, results_at_delivery = type(tmp_path).replace, []
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: results_at_delivery.append(results(tmp_path)))
    monkeypatch.setattr(type(tmp_path), "replace", lambda a, b: signal.raise_signal(signal.SIGTERM) or replace(a, b))
    try:
        publish(tmp_path, "adapt", {"tables/a.csv": "1", "tables/b.csv": "1"})
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert results_at_delivery[0] == {"tables/a.csv": b"1", "tables/b.csv": b"1"}


def test_other_commands_keep_or_refuse_a_books_folder(book, book_copy, phantom, predictions, capsys):
    before, out = results(book_copy), ["--out", str(book_copy)]
    grade = ["grade", str(min((phantom / "train_images").iterdir())), "--bundle", str(book / "bundle"), *out]
    assert main(["evaluate", predictions, "--no-html", *out]) == main(["conformal", predictions, *out]) == 2
    assert main(grade) == 2
    assert capsys.readouterr().err.count("holds the results of `lumbar book`") == 3
    assert main([*grade, "--no-html"]) == 0
    after = results(book_copy)
    assert {name: after[name] for name in before} == before
    assert "tables/grades.csv" in after


def test_grading_adds_to_a_batch_of_the_same_bundle_only(book, phantom, tmp_path, capsys):
    first, second = sorted((phantom / "train_images").iterdir())[:2]
    other = shutil.copytree(book / "bundle", tmp_path / "other")
    (other / "sets.json").write_text((other / "sets.json").read_text() + " ")

    def grade(bundle, *studies):
        return main(["grade", *map(str, studies), "--bundle", str(bundle), "--out", str(tmp_path / "g")])

    assert grade(book / "bundle", first) == grade(book / "bundle", second) == 0
    added = results(tmp_path / "g")
    assert grade(book / "bundle", tmp_path / "gone" / first.name, second) == 0
    rerun = results(tmp_path / "g")
    assert {name for name in rerun if rerun[name] != added.get(name)} == {
        "html/index.html",
        "tables/grades_failed_reruns.csv",
    }
    assert f"earlier results are shown. {first.name}: neither" in rerun["html/index.html"].decode()
    assert list(pd.read_csv(tmp_path / "g/tables/grades.csv").study_id.unique()) == [int(first.name), int(second.name)]
    assert {f"html/studies/{first.name}.html", f"html/studies/{second.name}.html"} < added.keys()
    assert grade(other, second) == 2
    assert "another model" in capsys.readouterr().err
    assert grade(other, first, second) == 0


def test_a_phantom_is_written_into_the_working_directory_not_over_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inode = tmp_path.stat().st_ino
    assert main(["phantom", ".", "--studies", "1"]) == 0
    assert (tmp_path.stat().st_ino, os.path.exists("train.csv")) == (inode, True)  # noqa: PTH110
    assert main(["phantom", ".", "--studies", "1"]) == 2


def heed_ctrl_c():
    """A process that is started in the background inherits a deafness to it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def kill_at_random(arguments, out, seconds, kills, seed=0):
    """Stop a command repeatedly, by SIGKILL, SIGINT and SIGTERM, within `seconds`. Returns how often it stopped."""
    before, rng, stopped = results(out), random.Random(seed), 0
    for i in range(kills):
        process = subprocess.Popen(
            [*LUMBAR, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=heed_ctrl_c,
        )
        time.sleep(seconds * (i + rng.random()) / kills)
        process.send_signal((signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[i % 3])
        if process.wait() == 0:
            before = results(out)
        stopped += process.returncode != 0
        assert results(out) == before
    return stopped


@pytest.fixture(scope="module")
def small_cohort(tmp_path_factory):
    write_phantom(root := tmp_path_factory.mktemp("small") / "cohort", 4, workers=1)
    return root


@pytest.mark.parametrize("command", ["evaluate", "conformal", "audit", "locate", "grade", "adapt"])
def test_a_killed_command_leaves_the_earlier_results_whole(command, book, phantom, small_cohort, predictions, tmp_path):
    study = min((phantom / "train_images").iterdir())
    arguments = {
        "evaluate": [predictions, "--no-html"],
        "conformal": [predictions, "--no-html", "--set", "conformal.splits=50"],
        "audit": [phantom, "--no-html"],
        "locate": [study],
        "grade": [study, "--bundle", book / "bundle"],
        "adapt": ["--data", small_cohort, "--bundle", book / "bundle"],
    }[command]
    arguments = [command, *arguments, "--out", tmp_path / "out"]
    assert main(list(map(str, arguments))) == 0
    started = time.monotonic()
    subprocess.run([*LUMBAR, *map(str, arguments)], check=True, capture_output=True)
    assert kill_at_random(arguments, tmp_path / "out", time.monotonic() - started, kills=3)
    assert main(list(map(str, arguments))) == 0


def describe_tree(directory):
    return {path: (path.stat().st_mode, path.stat().st_mtime_ns) for path in [directory, *directory.rglob("*")]}


@pytest.mark.parametrize("command", ["locate", "grade", "adapt"])
def test_inputs_can_be_read_only_and_a_second_command_changes_no_result(command, book, small_cohort, tmp_path, capsys):
    inputs, out = tmp_path / "inputs", tmp_path / "out"
    cohort = shutil.copytree(small_cohort, inputs / "cohort")
    bundle = shutil.copytree(book / "bundle", inputs / "bundle")
    study = min((cohort / "train_images").iterdir())
    commands = {
        "locate": ["locate", study],
        "grade": ["grade", study, "--bundle", bundle],
        "adapt": ["adapt", "--data", cohort, "--bundle", bundle],
    }

    def run_command(name):
        return main([*map(str, commands[name]), "--out", str(out)])

    for path in inputs.rglob("*"):
        path.chmod(0o555 if path.is_dir() else 0o444)
    inputs_before = describe_tree(inputs)  # root ignores permissions, so modification times are compared too
    assert run_command(command) == 0
    assert describe_tree(inputs) == inputs_before

    expected = results(out)
    with outputs.staging(out):
        assert run_command(command) == 2
    assert "another lumbar command is using" in capsys.readouterr().err
    for other in commands.keys() - {command}:
        assert run_command(other) in (0, 2)
    assert {name: results(out)[name] for name in expected} == expected


def test_a_killed_rerun_leaves_the_book_whole(book_copy, phantom):
    assert kill_at_random(["book", "smoke", "--data", phantom, "--out", book_copy], book_copy, seconds=9, kills=3) == 3
