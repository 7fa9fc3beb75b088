"""Labels, groups and folds as people type them: several spellings of one name are one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

UNKNOWN = frozenset({"n/a", "N/A", "#N/A", "NA", "NaN", "nan", "?"})
"""What BIDS, spreadsheets, R and people write for no value. `none` and `-` are usual conditions."""


def label_key(name: str) -> str:
    """What is left of a label without letter case, spaces, and a spreadsheet's `.0`."""
    plain = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", plain)


def group_key(name: str) -> str:
    """Also without separators and leading zeros: `Rat_01` is `rat1`, but `1_11` is not `11_1`."""
    plain = re.sub(r"\d+", lambda digits: f"<{digits[0].lstrip('0')}>", label_key(name))
    return re.sub(r"[_.-]", "", plain) or plain


KEYS = {"label": label_key, "group": group_key, "fold": label_key}
"""The tags of a take, each with what its spellings have in common."""


def one_spelling(names: Iterable[str], key: Callable[[str], str] = label_key) -> dict[str, str]:
    """For each name the commonest spelling of it; of equally common ones, the first by alphabet."""
    counts = Counter(names)
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    usual = {key(name): name.strip() for name in reversed(ranked)}
    return {name: usual[key(name)] for name in counts}


def spelling_notes(usual: dict[str, str], tag: str) -> list[str]:
    """A note on the names that `one_spelling` changed, if any."""
    changed = [f"'{typed}' as '{name}'" for typed, name in usual.items() if typed != name]
    more = ", ..." * (len(changed) > 5)
    return [f"Spellings of one {tag} are read alike: {', '.join(changed[:5])}{more}."] * any(changed)
