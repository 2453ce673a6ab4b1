"""The errors that a user is meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user supplied is wrong. The message names the cause and the remedy."""


class StageError(RuntimeError):
    """A notebook, a worker or the book build failed. The message says where."""


def suggestion(name: str, known: Iterable[str], or_else: str = "") -> str:
    """Point from a mistyped name to the nearest known one, or else give that text, or list them all.

    >>> suggestion("epoch", ["epochs", "patience"])
    "Did you mean 'epochs'?"
    """
    known = list(known)
    by_lower_case = {text.lower(): text for text in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return or_else or f"Choose from: {', '.join(known)}."
