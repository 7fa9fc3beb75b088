"""Sizes far above real use. Past them the input is a mistake, so it is refused at once."""

from tracemill.errors import InputError

MAX_CHANNELS = 16_384
MAX_SEGMENTS = 200_000
MAX_EVENTS = 2_000_000
MAX_TABLE_BYTES = 256 << 20
MAX_TEXT_RECORDING_BYTES = 4 << 30


def refuse_past(limit: int, count: int, what: str, source: object, fix: str) -> None:
    """Raise `InputError` if `source` has more than `limit` of `what`."""
    if count > limit:
        raise InputError(f"{source} has {count:,} {what}, and the limit is {limit:,}. {fix}")
