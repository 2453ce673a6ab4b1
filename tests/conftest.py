import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import sync_playwright

from lumbarlib.anatomy import CONDITIONS, LEVELS
from lumbarlib.cli import main
from lumbarlib.data.dataset import prepare
from lumbarlib.data.phantom import QUIRKS, write_phantom
from lumbarlib.params import Params
from lumbarlib.pipeline.executing import Child, children
from lumbarlib.shards.notebook import execute_notebook

SHARED = Path(__file__).parents[2] / "shared" / "data"
LUMBAR = [sys.executable, "-c", "import sys; from lumbarlib.cli import main; sys.exit(main())"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One test process builds the smoke book and runs what needs it, while the other runs the rest.

    The tests on the released version, and those that follow the page on one's own cohort, go to whichever is free.
    """
    for item in items:
        needs = [name for name in ("book", "released", "followed") if name in getattr(item, "fixturenames", ())]
        item.add_marker(pytest.mark.xdist_group(needs[0] if needs else "rest"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared/data, which holds published data that is not part of the project, is absent")
    return SHARED


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """Eleven clean studies, then one for each quirk. The path is as awkward as users' are."""
    root = tmp_path_factory.mktemp("cohort") / "données d'essai {1}"
    write_phantom(root, len(QUIRKS) + 11, seed=0, quirks=QUIRKS)
    return root


@pytest.fixture(scope="session")
def dataset(phantom, tmp_path_factory):
    return prepare(phantom, tmp_path_factory.mktemp("store"), Params())


@pytest.fixture(scope="session")
def make_table():
    """Random predictions whose errors are correlated within a patient."""

    def make(patients=60, k=3, seed=0, conditions=tuple(CONDITIONS), levels=LEVELS, noise=0.7, **columns):
        rng = np.random.default_rng(seed)
        index = pd.MultiIndex.from_product([np.arange(patients) + 1000, conditions, levels])
        table = index.to_frame(False, ["study_id", "condition", "level"])
        label = rng.choice(k, len(table), p=0.5 ** np.arange(k) / (0.5 ** np.arange(k)).sum())
        seen = label + noise * (rng.normal(size=len(table)) + 0.5 * rng.normal(size=patients)[table.study_id - 1000])
        p = np.exp(-((np.arange(k) - seen[:, None]) ** 2) + rng.normal(0, 0.5, (len(table), k)))
        table[[f"p{grade}" for grade in range(k)]] = p / p.sum(axis=1, keepdims=True)
        return table.assign(label=label, **columns)

    return make


@pytest.fixture(scope="session")
def book(phantom, tmp_path_factory):
    """A smoke book whose first attempt was killed outright in the middle of a longer search."""
    out = tmp_path_factory.mktemp("book") / "ma thèse {x}"
    arguments = ["book", "smoke", "--data", str(phantom), "--out", str(out), "--workers", "2"]
    first = subprocess.Popen([*LUMBAR, *arguments, "--set", "search.budget_epochs=1000"])
    while not list(out.glob("jobs/*/*/result.json")):
        assert first.poll() is None
        time.sleep(0.1)
    family = psutil.Process(first.pid).children(recursive=True)
    first.kill()
    first.wait()
    deadline = time.monotonic() + 30
    while (
        alive := [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    ) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert len(family) >= 4  # Jupyter Book, the chapter, and each shard
    assert not alive
    assert main(arguments) == 0
    return out


@pytest.fixture
def book_copy(book, tmp_path):
    return shutil.copytree(book, tmp_path / "book")


@pytest.fixture(scope="session")
def execute():
    """Execute a notebook as the commands do, in a process of its own."""

    def in_a_child(source, output, parameters):
        with children() as started:
            started.append(Child(source.name, execute_notebook, source, output, parameters))
            started[0].finish()

    return in_a_child


@pytest.fixture(scope="session")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    return path


@pytest.fixture
def tab(chromium):
    """A page that may load only local files and this machine's loopback. It keeps what it was refused."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        page.refused = []
        outside = lambda url: not url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:"))  # noqa: E731
        page.route(outside, lambda route: (page.refused.append(route.request.url), route.abort()))
        yield page
