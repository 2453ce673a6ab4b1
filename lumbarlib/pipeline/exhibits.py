"""The named figures and tables in an executed notebook."""

from dataclasses import dataclass
from typing import Literal

from nbformat import NotebookNode

EXHIBIT = "lumbar_exhibit"  # in an output's metadata: the fields of its `Exhibit`
NOTEBOOK_ONLY = "lumbar_notebook_only"  # marks a caption as a notebook shows it. The book sets its own


@dataclass(frozen=True)
class Exhibit:
    kind: Literal["figure", "table"]
    name: str
    caption: str

    @property
    def files(self) -> dict[str, str]:
        """Its files within the run folder, by their format."""
        if self.kind == "figure":
            return {"PDF": f"figures/{self.name}.pdf", "PNG": f"figures/{self.name}.png"}
        return {"CSV": f"tables/{self.name}.csv", "LaTeX": f"tables/{self.name}.tex"}


def exhibit_of(output: NotebookNode) -> Exhibit | None:
    fields = output.get("metadata", {}).get(EXHIBIT)
    return Exhibit(**fields) if fields else None


def exhibits_in(cells: list[NotebookNode]) -> list[Exhibit]:
    found = (exhibit_of(output) for cell in cells for output in cell.get("outputs", []))
    return [exhibit for exhibit in found if exhibit]
