"""Execute a notebook with papermill. As a program, this is one shard's process."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import papermill
from papermill.engines import papermill_engines

from lumbarlib.errors import InputError, StageError
from lumbarlib.parallel import exit_with_parent
from lumbarlib.shards.engine import InProcessEngine

BAD_INPUT, CELL_FAILED = 2, 3  # exit statuses; any other means that the process was killed

papermill_engines.register("in_process", InProcessEngine)


def execute_notebook(source: Path, output: Path, parameters: dict[str, Any]) -> None:
    """Run `source` into `output` in this process, which serves one notebook. A failure names the notebook and cell."""
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        papermill.execute_notebook(
            str(source),
            str(output).replace("{", "{{").replace("}", "}}"),  # papermill treats paths as templates
            parameters,
            progress_bar=False,
            request_save_on_cell_execute=False,
            engine_name="in_process",
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(error.evalue) from None
        where = f"{source.name} failed in cell In [{error.exec_count}], `{error.source.strip().splitlines()[0]}`"
        raise StageError(f"{where}: {error.ename}: {error.evalue}\nThe traceback is in {output}") from None


def shard_process(source: Path, output: Path, parameters: dict[str, Any]) -> tuple[int, str]:
    """Run a shard's notebook, and return an exit status and a message."""
    try:
        execute_notebook(source, output, parameters)
    except InputError as error:
        return BAD_INPUT, str(error)
    except StageError as error:
        return CELL_FAILED, str(error)
    return 0, ""


if __name__ == "__main__":
    exit_with_parent(int(sys.argv[1]))
    status, message = shard_process(Path(sys.argv[2]), Path(sys.argv[3]), json.loads(sys.argv[4]))
    print(message, flush=True)
    os._exit(status)
