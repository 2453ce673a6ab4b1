"""pdflatex is the judge of whether a table compiles and fits."""

import re
import shutil
import string
import subprocess

import numpy as np
import pandas as pd
import pytest

from lumbarlib.cli import main
from lumbarlib.report.latex import as_latex
from lumbarlib.report.latex_text import FONT_PT, escaped, width_pt

AWKWARD = r"""[a] \input{x} & 5% <b> #1 $x^2$ ~ a_b | "q" --by !` * α ± ≥ ≤ × − – Δ κ ↑ µ ° Zoë Łódź Nguyễn ß ç"""
LONG_NAME = "convnext_small_in22k_ft_in1k_384_sagittal_t2_axial_fusion_fold3_seed42_" * 2


@pytest.fixture(scope="session")
def pdflatex():
    if not shutil.which("pdflatex") or subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("no pdflatex with booktabs on PATH")

    def log_of(body, folder, preamble=""):
        start = r"\documentclass{article}\usepackage{booktabs}" + preamble + r"\begin{document}"
        (folder / "article.tex").write_text(f"{start}\n{body}\n\\end{{document}}\n", encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "article.tex"]
        subprocess.run(command, cwd=folder, capture_output=True, timeout=300, check=False)
        return (folder / "article.log").read_text(encoding="utf-8", errors="replace")

    return log_of


@pytest.fixture
def faults(pdflatex, tmp_path):
    """What LaTeX objects to in each of some named tables: errors, lost characters, and whatever leaves the page."""

    def of(tables, preamble=""):
        assert tables
        body = "".join(f"\\typeout{{TABLE {i}}}\n{latex}\\clearpage\n" for i, latex in enumerate(tables.values()))
        log = pdflatex(body, tmp_path, preamble)
        assert "Output written" in log, log[-2000:]
        pattern = r"^(?:!|Overfull|Missing character|LaTeX Warning: Float too large).*"
        parts = re.split(r"^TABLE \d+$", log, flags=re.M)[1:]
        found = {name: re.findall(pattern, part, flags=re.M) for name, part in zip(tables, parts, strict=True)}
        return {name: lines for name, lines in found.items() if lines}

    return of


def tables_in(folder):
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in folder.glob("tables/*.tex")}


def with_intervals(rows, columns):
    cells = {f"Metric {j}": [f"{i}.{j:03} *\n(-0.123 to 0.456)" for i in range(rows)] for j in range(columns)}
    return pd.DataFrame({"model": [f"m{i // 2}" for i in range(rows)], "part": ["a", "b"] * (rows // 2)} | cells)


def awkward_tables():
    rng = np.random.default_rng(0)
    letters = list(string.printable[:95] + "αΔ≥é腰")
    noise = [["".join(rng.choice(letters, rng.integers(0, 60))) for _ in range(7)] for _ in range(30)]
    return {
        "wide": with_intervals(4, 30),
        "wide and long": with_intervals(200, 24),
        "signs": pd.DataFrame({AWKWARD: [AWKWARD, "*", "[1]\n[2]\n*", "\x00\t\r", ""]}),
        "other scripts": pd.DataFrame({"模型": ["腰椎模型" * 9, "Модель", "نموذج", "🙂", "Þórð ą"], "n": range(5)}),
        "long names": pd.DataFrame({f"{LONG_NAME}{i}": [LONG_NAME, "W" * 200] for i in range(5)}),
        "essay": pd.DataFrame({"item": [1], "text": ["A sentence, and then another. " * 300]}),
        "noise": pd.DataFrame(noise[1:], columns=noise[0]),
        "numbers": pd.DataFrame(rng.normal(size=(120, 25)) * 10.0 ** rng.integers(-3, 9, 25)),
        "no rows": pd.DataFrame(columns=["model", "value"]),
        "nothing": pd.DataFrame(),
    }


@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_awkward_tables_fit(faults, preamble):
    caption = f"{AWKWARD} of {LONG_NAME} and 腰椎模型腰椎模型腰椎模型."
    assert faults({name: as_latex(table, caption, name) for name, table in awkward_tables().items()}, preamble) == {}


def test_the_check_notices_a_table_that_does_not_fit(faults):
    tables = {
        "wide": with_intervals(2, 8).style.to_latex(caption="c"),
        "long": with_intervals(80, 1).style.to_latex(caption="c"),
        "unescaped": pd.DataFrame({"a": ["≥"]}).style.to_latex(caption="c"),
        "fine": with_intervals(2, 1).style.to_latex(caption="c"),
    }
    assert set(faults(tables)) == {"wide", "long", "unescaped"}


def test_every_table_of_the_book_fits(faults, book):
    tables = tables_in(book)
    assert len(tables) > 40
    assert faults(tables) == {}
    assert not [name for name, latex in tables.items() if "Reproduces" in latex or r"\label{tab:" not in latex]


def test_every_table_of_an_own_cohorts_report_fits(faults, make_table, tmp_path):
    models = [LONG_NAME + "a", "腰椎 α_1 & 5%"]
    table = pd.concat(
        make_table(30, k=5, noise=0.5 + i / 5, conditions=["canal"], model=name) for i, name in enumerate(models)
    )
    table.assign(site=np.where(table.study_id % 2, "Zürich ≥3T", "NA")).to_csv(tmp_path / "p.csv", index=False)
    assert main(["evaluate", str(tmp_path / "p.csv"), "--by", "site", "--out", str(tmp_path / "report")]) == 0
    assert faults(tables_in(tmp_path / "report")) == {}
    assert "Warning" not in "".join(page.read_text("utf-8") for page in tmp_path.glob("report/html/*.html"))


def test_no_character_is_wider_than_estimated(pdflatex, tmp_path):
    texts = [f"({char * 10})" for char in sorted(set(string.printable[:94] + AWKWARD + "—…“”‘’ωΩ≈→²æŒı†✓") - {" "})]
    body = "".join(f"\\settowidth{{\\dimen0}}{{{escaped(text)}}}\\typeout{{WIDTH \\the\\dimen0}}\n" for text in texts)
    log = pdflatex(rf"\fontsize{{{FONT_PT}}}{{10}}\selectfont " + body, tmp_path)
    widths = map(float, re.findall(r"^WIDTH (.*)pt", log, flags=re.M))
    assert {text: width for text, width in zip(texts, widths, strict=True) if width > width_pt(text)} == {}


def test_a_split_table_keeps_every_cell_beside_the_keys_of_its_row_and_has_one_number():
    latex = as_latex(with_intervals(40, 9), "Results.", "my table")
    found = [
        (model, part, int(row), int(column))
        for model, part, rest in re.findall(r"^(m\d+) & ([ab]) & (.*)", latex, flags=re.M)
        for row, column in re.findall(r"\{(\d+)\.(\d+) ", rest)
    ]
    assert sorted(found) == sorted((f"m{i // 2}", "ab"[i % 2], i, j) for i in range(40) for j in range(9))
    assert re.findall(r"\\label\{(.*?)\}", latex) == ["tab:my-table"]
    assert latex.count(r"\addtocounter{table}{-1}") == latex.count(r"\begin{table}") - 1 > 0


def test_an_sd_goes_below_its_mean_only_if_that_keeps_the_table_whole():
    def of(columns):
        return as_latex(pd.DataFrame({f"m{i}": ["0.1234 ± 0.0123"] for i in range(columns)}), "Means.", "t")

    assert r"\lines" not in of(4)
    assert of(7).count(r"\toprule") == 1


def test_users_text_stays_text():
    table = pd.DataFrame({"my_<model>": [r"[a] \input{x} & 5% <", "b\n<i>"], "α": [0.12345678, np.nan]})
    latex = as_latex(table, "$1 ± 2", "t")
    assert r"\caption{\$1 $\pm$ 2}" in latex
    assert r"my $<$model$>$ & $\alpha$ \\" in latex
    assert r"{[}a] \textbackslash{}input\{x\} \& 5\% $<$ & 0.123 \\" in latex
    assert r"\lines{t}{b\\ $<$i$>$} & undefined \\" in latex
