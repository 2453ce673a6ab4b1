"""A model from the user's own file or notebook, which is named as `FILE:NAME`. Reading it runs nothing."""

import ast
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from lumbarlib.errors import InputError, suggestion
from lumbarlib.files import fingerprint

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def is_own(family: str) -> bool:
    return ":" in family


def _is_constant(statement: ast.stmt) -> bool:
    """Whether a statement only gives a name to a plain value, as `WIDTH = 32` does."""
    if not isinstance(statement, ast.Assign) or not all(isinstance(name, ast.Name) for name in statement.targets):
        return False
    try:
        ast.literal_eval(statement.value)
    except ValueError:
        return False
    return True


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _from_notebook(path: Path, name: str) -> list[ast.stmt]:
    """The imports, functions, classes and constants of a notebook that `name` needs. Nothing else of it is taken."""
    from IPython.core.inputtransformer2 import TransformerManager

    statements = []
    for cell in json.loads(path.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            code = ast.parse(TransformerManager().transform_cell("".join(cell["source"])))
            statements += [one for one in code.body if isinstance(one, _DEFINITIONS) or _is_constant(one)]
    names, needed = {name, "*"}, list[ast.stmt]()
    while (more := [one for one in statements if _bound_by(one) & names]) != needed:
        needed = more
        names |= {node.id for one in needed for node in ast.walk(one) if isinstance(node, ast.Name)}
    return needed


@dataclass(frozen=True)
class OwnCode:
    """`source` is the code that defines `name`, without comments, so that only a change of meaning changes `digest`."""

    path: Path
    name: str
    source: str

    @property
    def digest(self) -> str:
        return fingerprint(self.source)

    def run(self) -> Callable[..., Any]:
        """Execute the code, and return the class or function."""
        module = ModuleType(f"own_model_{self.digest}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        try:
            exec(compile(self.source, self.path.name, "exec"), vars(module))
        except Exception as error:
            raise InputError(f"{self.path}: stopped with {type(error).__name__}: {error}. Correct it there.") from error
        if self.name not in vars(module):
            known = [name for name, value in vars(module).items() if callable(value)]
            remedy = suggestion(self.name, known) if known else "Name a class or function that it has."
            raise InputError(f"{self.path}: does not define {self.name}. {remedy}")
        return vars(module)[self.name]


def read_own_code(family: str) -> OwnCode:
    """The code behind a family such as `models.py:SmallNet` or `ideas.ipynb:SmallNet`."""
    file, _, name = family.rpartition(":")
    path = Path(file)
    try:
        if path.suffix == ".ipynb":
            code = ast.Module(_from_notebook(path, name), type_ignores=[])
        else:
            code = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as Python or a notebook ({error}). Name it as FILE:CLASS.") from None
    return OwnCode(path, name, ast.unparse(code))
