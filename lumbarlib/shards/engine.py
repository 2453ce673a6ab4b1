"""A papermill engine that runs a notebook in this very process, so with this interpreter and these packages.

papermill's own engine starts whichever kernel is named `python3`, which can belong to another environment.
"""

import io
import json
from contextlib import redirect_stdout
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client.jsonutil import json_default
from nbformat import NotebookNode, v4
from papermill.engines import Engine, NotebookExecutionManager
from traitlets.config import Config


class _Shell(InteractiveShell):
    """Keeps what a cell prints, displays and raises in `outputs`. Standard error, with its progress bars, passes on."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.outputs: list[NotebookNode] = []
        self.printed = io.StringIO()

    def keep_printed(self) -> None:
        if text := self.printed.getvalue():
            self.outputs.append(v4.new_output("stream", name="stdout", text=text))
            self.printed.seek(0)
            self.printed.truncate()

    def keep(self, output_type: str, **fields: Any) -> None:
        self.keep_printed()
        self.outputs.append(v4.new_output(output_type, **json.loads(json.dumps(fields, default=json_default))))

    def _showtraceback(self, etype: type, evalue: BaseException, stb: list[str]) -> None:
        self.keep("error", ename=etype.__name__, evalue=str(evalue), traceback=stb)

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no event loop to join."""


class _Publisher(DisplayPublisher):
    def publish(self, data: dict, metadata: dict | None = None, *_: Any, **__: Any) -> None:
        _Shell.instance().keep("display_data", data=data, metadata=metadata or {})


class _ResultHook(DisplayHook):
    def write_output_prompt(self) -> None:
        """A notebook has no prompt in its outputs."""

    def write_format_data(self, format_dict: dict, md_dict: dict | None = None) -> None:
        count = self.prompt_count
        _Shell.instance().keep("execute_result", data=format_dict, metadata=md_dict or {}, execution_count=count)


class InProcessEngine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: NotebookExecutionManager, kernel_name: str, **_: Any) -> None:
        config = Config({"HistoryManager": {"enabled": False}})
        shell = _Shell.instance(config=config, display_pub_class=_Publisher, displayhook_class=_ResultHook)
        shell.enable_matplotlib("inline")
        for index, cell in enumerate(nb_man.nb.cells):
            if cell.cell_type != "code":
                continue
            nb_man.cell_start(cell, index)
            cell.execution_count = shell.execution_count
            cell.outputs = shell.outputs = []
            with redirect_stdout(shell.printed):
                result = shell.run_cell(cell.source, store_history=True)
            shell.keep_printed()
            if not result.success:
                nb_man.cell_exception(cell, index)
            nb_man.cell_complete(cell, index)
            if not result.success:
                break
