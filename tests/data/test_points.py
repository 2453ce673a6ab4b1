"""The points file, as people save it."""

import pytest

from lumbarlib.anatomy import CONDITIONS
from lumbarlib.data.points import DISC, read_points
from lumbarlib.errors import InputError

HEADER = "study_id,condition,level,x_mm,y_mm,z_mm\n"


def read(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return read_points(path, CONDITIONS, ["0007", "Müller"]).to_numpy().tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_spreadsheets_copy_gives_the_same_points(tmp_path, encoding):
    lines = [
        "My corrections;;;;;",
        "Study ID;Condition;Level;X (mm);Y (mm);Z (mm)",
        "7;;L4-5;-1,5;60,25;-1203,5",
        ";;;;;",
        "Müller ;Spinal Canal Stenosis;l5/s1;0;41;2",
        "Müller;;L1/L2;;;",
    ]
    assert read(tmp_path / "points.csv", "\r\n".join(lines), encoding) == [
        ["0007", DISC, "L4/L5", -1.5, 60.25, -1203.5, ""],
        ["Müller", "spinal_canal_stenosis", "L5/S1", 0, 41, 2, ""],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("study_id,level,x_mm,y_mm\n7,L4/L5,1,2", "no column named z_mm. A points file has the columns study_id, "),
        (f"{HEADER}7,,L4/L5,1,,3", "row 2: y_mm is missing"),
        (f"{HEADER}7,,L4,1,2,3", "row 2: level 'L4' is not a disc level"),
        (f"{HEADER}7,canal stenosis left,L4/L5,1,2,3", "row 2: condition .* is not a declared condition"),
        (f"{HEADER}7,,L4/L5,1,2,3\n0007,,L4-5,1,2,4", "row 3: duplicate of row 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "points.csv", text)
