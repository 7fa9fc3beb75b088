"""A session: what was recorded at one sitting, on one clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tracemill.core.recording import Recording


@dataclass(frozen=True, eq=False)
class Session:
    """Recordings by name, each with its own start date, channels and positions.

    Their times are all on the session's clock, which starts with the first recording. A session
    of spike times or snippets has none.
    """

    recordings: Mapping[str, Recording] = field(default_factory=dict)

    @property
    def recording(self) -> Recording | None:
        """The recording that gives the session its clock."""
        return next(iter(self.recordings.values()), None)
