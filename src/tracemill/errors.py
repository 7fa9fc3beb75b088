"""The two ways in which work ends early without a fault in Tracemill."""


class InputError(ValueError):
    """A file, a sheet row or a setting is wrong. The message names it and gives the fix."""


class NotApplicable(Exception):
    """The data cannot support this analysis. The message is the reason that the report shows."""
