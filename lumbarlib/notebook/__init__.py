"""The few calls by which a notebook opens its run, and names what it shows."""

from lumbarlib.notebook.opening import open_run
from lumbarlib.notebook.showing import note, save, say, show, show_published, stop

__all__ = ["note", "open_run", "save", "say", "show", "show_published", "stop"]
