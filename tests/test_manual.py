"""The manual says what the code does."""

import ast
import inspect
import pkgutil
import re

import pytest

from lumbarlib.conformal import METHODS
from lumbarlib.data.phantom import QUIRKS
from lumbarlib.params import Params, Section
from lumbarlib.sources import PARAMS, ROOT

PAGES = {path.stem: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "book").glob("*.md")]}


def test_every_parameter_is_described():
    sections = {"": Params} | {
        f"{n}.": type(f.default) for n, f in Params.model_fields.items() if isinstance(f.default, Section)
    }
    for prefix, section in sections.items():
        for name, field in section.model_fields.items():
            if field.description:
                assert re.search(rf"`{prefix}{name}` \|.*\| {re.escape(field.description)}", PAGES["parameters"]), name


@pytest.mark.parametrize(
    ("page", "names"),
    [("prediction_sets", METHODS), ("formats", QUIRKS), ("running", [p.stem for p in PARAMS.glob("*.yml")])],
)
def test_every_name_is_listed(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page]] == []


@pytest.mark.parametrize(
    ("module", "name", "shown"), re.findall(r"\| `([\w.]+)` \| `([\w.]+)(\([^`]*\))` ", PAGES["api"])
)
def test_the_api_is_as_shown(module, name, shown):
    real = inspect.signature(pkgutil.resolve_name(f"lumbarlib.{module}:{name}")).parameters
    arguments = [argument.partition("=") for argument in shown[1:-1].split(", ") if argument != "*"]
    assert [argument for argument, _, _ in arguments] == [argument for argument in real if argument != "self"]
    assert all(real[argument].default == ast.literal_eval(default) for argument, _, default in arguments if default)
