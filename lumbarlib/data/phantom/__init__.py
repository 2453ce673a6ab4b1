"""A seeded, synthetic lumbar cohort, written as the RSNA download is."""

from lumbarlib.data.phantom.cohort import write_phantom
from lumbarlib.data.phantom.quirks import QUIRKS

__all__ = ["QUIRKS", "write_phantom"]
