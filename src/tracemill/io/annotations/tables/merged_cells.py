"""Columns that were typed once for each block of rows, as a spreadsheet saves merged cells."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from tracemill.errors import InputError


def heads_blocks(cells: Sequence[str], blanks: int = 1) -> bool:
    """Whether the column is two or more values, each followed by at least this many blanks."""
    filled = [row for row, cell in enumerate(cells) if cell]
    spaced = all(after - row > blanks for row, after in pairwise([*filled, len(cells)]))
    return len(filled) > 1 and filled[0] == 0 and spaced


def looks_merged(cells: Sequence[str]) -> bool:
    """Also where some blocks have one row, if no value is typed twice and blanks lie between."""
    filled = [row for row, cell in enumerate(cells) if cell]
    once = len({cells[row].casefold() for row in filled}) == len(filled)
    return heads_blocks(cells) or bool(once and filled and cells[0] and filled[-1] >= len(filled))


def filled_down(cells: Sequence[str]) -> list[str]:
    heads = accumulate((row if cell else 0 for row, cell in enumerate(cells)), max)
    return [cells[row] for row in heads]


def refuse_merged(cells: Sequence[str], column: str, source: object, blanks: int = 1) -> None:
    """For a column in which a blank has a meaning of its own, so that filling it would guess."""
    if heads_blocks(cells, blanks):
        raise InputError(
            f"{source}: `{column}` is filled once for each block of rows, as merged cells are "
            "saved. Fill it in every row, with n/a where there is none."
        )
