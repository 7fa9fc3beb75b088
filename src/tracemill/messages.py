"""Phrases that messages and reports share."""

from collections.abc import Iterable


def listed(items: Iterable[object], limit: int = 8, last: str = "and") -> str:
    """The items as "a, b and c", cut short after `limit`."""
    names = [str(item) for item in items]
    if len(names) > limit:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
