"""One repeat of `lumbar book cpu` from DICOM files to the book, beside that of release 0.1.0."""

from inputs import Inputs
from release import compare_books


def main(inputs: Inputs):
    command = ["cpu", "--set", "repeats=1"]
    compare_books(inputs, theirs=command, ours=command)
