"""`lumbar book quick` from DICOM files to the book, beside the shortest useful run of release 0.1.0."""

from inputs import Inputs
from release import compare_books

SHORT = "epochs=4 input_px=32 field_mm=36 context=false drop_path=0"


def main(inputs: Inputs):
    settings = ["repeats=1", "runner.threads=2", *(f"training.{setting}" for setting in SHORT.split())]
    compare_books(inputs, theirs=["cpu", "--set", *settings], ours=["quick"])
