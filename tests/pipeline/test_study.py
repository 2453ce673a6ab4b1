"""What `lumbar evaluate` adds for a manuscript: readers, subgroups, the cohort and the checklists."""

import tomllib
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup

from lumbarlib.cli import main
from lumbarlib.metrics import measures
from lumbarlib.params import load_params
from lumbarlib.pipeline.chapters import chapters_of
from lumbarlib.report.checklists import GIVEN, PARTLY, YOURS, answers, checklists
from lumbarlib.sources import ROOT

OPTIONS = ["--readers", "r1,<b>r2", "--by", "site,age:40,60", "--describe", "age,site"]
TABLES = {"flow", "cohort", "subgroup_counts", "subgroups", "subgroup_differences", "agreement", "interchangeability"}


@pytest.fixture
def evaluate(make_table, tmp_path):
    table = make_table(40, conditions=["a", "b"])
    number = table.study_id - 1000
    table = table.assign(site=np.where(number % 2, "NA", "<i>1"), age=30 + number, r1=table.label)
    table["<b>r2"] = table.label.mask(table.index % 5 == 0, 1)
    table.to_csv(tmp_path / "p.csv", index=False)

    def run(name, *options):
        arguments = [str(tmp_path / "p.csv"), "--out", str(tmp_path / name), "--set", "evaluation.resamples=20"]
        assert main(["evaluate", *arguments, *options]) == 0
        return tmp_path / name

    return run


def groups_in_metrics(out, scope):
    metrics = pd.read_csv(out / "tables" / "metrics.csv", keep_default_na=False)
    return set(metrics.group[metrics.scope == scope])


def test_tables_are_written_only_when_asked_for(evaluate):
    plain, full = evaluate("plain", "--no-html"), evaluate("full", "--no-html", *OPTIONS)
    assert {path.stem for path in full.glob("tables/*")} - {path.stem for path in plain.glob("tables/*")} == TABLES
    assert groups_in_metrics(full, "by_site") == {"NA", "<i>1"}
    assert groups_in_metrics(full, "by_age") == {"under 40", "40 to under 60", "60 and over"}


def test_without_edges_every_table_has_the_same_bands(evaluate, capsys):
    bands = ["under 40", "40 to under 50", "50 to under 60", "60 and over"]
    out = evaluate("out", "--no-html", "--by", "age")
    assert groups_in_metrics(out, "by_age") == set(pd.read_csv(out / "tables" / "subgroups.csv").group) == set(bands)
    assert f"The column age gives the groups {', '.join(bands)}." in capsys.readouterr().out


def test_many_groups_are_counted_and_resampled_once(evaluate, capsys, monkeypatch):
    spy = Mock(wraps=measures.measure_groups)
    monkeypatch.setattr(measures, "measure_groups", spy)
    assert len(groups_in_metrics(evaluate("out", "--no-html", "--by", "age:each"), "by_age")) == 40
    assert "The column age gives 40 groups." in capsys.readouterr().out
    assert sum(call.args[2].draws - 1 for call in spy.call_args_list) == 20


@pytest.mark.parametrize("has_probabilities", [False, True], ids=["one hard model", "two models with probabilities"])
def test_the_checklist_claims_only_what_the_report_shows(make_table, tmp_path, has_probabilities):
    table = make_table(12, conditions=["a"], site="only")
    if has_probabilities:
        table = pd.concat([table.assign(model=name, site=table.study_id % 2) for name in "ab"])
    else:
        table = table.drop(columns=["p0", "p1", "p2"]).assign(predicted=table.label[::-1].to_numpy())
    table.to_csv(tmp_path / "p.csv", index=False)
    options = ["--by", "site", "--set", "evaluation.resamples=20"]
    assert main(["evaluate", str(tmp_path / "p.csv"), "--out", str(tmp_path / "out"), *options]) == 0
    given = " ".join(pd.read_csv(tmp_path / "out" / "tables" / "checklist.csv").given.dropna())
    claims = ["ROC", "discrimination", "calibration", "comparison of models", "paired", "leading", "between groups"]
    assert {claim: claim in given for claim in claims} == dict.fromkeys(claims, has_probabilities)


def test_the_report_has_the_same_tables_and_its_checklist_links_to_them(evaluate):
    tables, report = evaluate("tables", "--no-html", *OPTIONS), evaluate("report", *OPTIONS)
    for name in TABLES:
        assert (report / "tables" / f"{name}.csv").read_bytes() == (tables / "tables" / f"{name}.csv").read_bytes()
    pages = {path.name: path.read_text(encoding="utf-8") for path in report.glob("html/*.html")}
    assert not any("<b>r2" in text or "<i>1" in text for text in pages.values())
    links = {
        link["href"] for link in BeautifulSoup(pages["checklist.html"], "html.parser").select(".lumbar-contents a")
    }
    assert {"cohort.html", "subgroups.html", "readers.html", "provenance.html"} <= links <= set(pages)


def test_a_chapter_with_nothing_to_show_is_left_out():
    def names(*settings):
        return {chapter.name for chapter in chapters_of("evaluate", load_params(None, settings))}

    assert names("evaluation.by=[site]") - names() == {"subgroups"}
    assert names("input.readers=[a, b]") - names() == {"readers"}


def test_a_book_refuses_columns_that_it_lacks_before_it_trains(tmp_path, capsys):
    assert main(["book", "smoke", "--out", str(tmp_path), "--set", "evaluation.describe=[age]"]) == 2
    assert "are for files of predictions" in capsys.readouterr().err


def test_the_checklists_are_whole_and_name_real_chapters():
    claim, tripod = checklists().values()
    assert [item["item"] for item in claim] == list(range(1, 45))
    assert {int(str(item["item"]).rstrip("abcdefg")) for item in tripod} == set(range(1, 28))
    chapters = {chapter.name for chapter in chapters_of("book")}
    for item in claim + tripod:
        assert set(item) <= {"item", "asks", "given", "yours", "without"}, item
        notes = item.get("given", {}) | item.get("without", {})
        assert {output.partition("/")[0] for output in notes} <= {*chapters, "describe"}, item
        assert all(notes.values()), item
    in_every_report = [chapter.name for chapter in chapters_of("evaluate", load_params())]
    assert answers(in_every_report).query("status == @YOURS and yours == ''").empty


def test_an_item_is_given_only_if_the_run_has_it():
    def status(*present):
        return answers(present).query("checklist == 'CLAIM 2024' and item == '36'").status.item()

    assert [status(), status("cohort"), status("cohort", "describe")] == [YOURS, PARTLY, GIVEN]


def test_the_citation_is_of_this_project():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_bytes())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert (citation["title"], citation["license"]) == (project["name"], project["license"])
