"""Phrases that messages and reports share."""

import difflib
from collections.abc import Iterable


def listed(items: Iterable[object], limit: int = 8, last: str = "and") -> str:
    """The items as "a, b and c", cut short after `limit`."""
    names = [str(item) for item in items]
    if len(names) > limit:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    nearest = difflib.get_close_matches(wrong, names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."
