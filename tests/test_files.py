import pandas as pd
import pytest

from lumbarlib.errors import InputError
from lumbarlib.files import atomic, claimed, read_json, write_json
from lumbarlib.tables import write_csv


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic(path) as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_claim_excludes_others_and_sweeps_up(tmp_path):
    (left := tmp_path / ".abc.partial.json").touch()
    with claimed(tmp_path) as first, claimed(tmp_path, wait=False) as second:
        assert (first, second, left.exists()) == (True, False, False)


def test_a_newer_format_is_refused(tmp_path):
    write_json(tmp_path / "a.json", 2, {})
    with pytest.raises(InputError, match="format version 2"):
        read_json(tmp_path / "a.json", 1)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"=x": ["=1+1", "@a", "-0.5 ± 0.1", "-cmd"], "v": [-1.0] * 4}))
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == {
        "'=x": ["'=1+1", "'@a", "-0.5 ± 0.1", "'-cmd"],
        "v": [-1] * 4,
    }
