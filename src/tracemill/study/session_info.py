"""What a session's headers tell: enough to shape and size its jobs."""

from dataclasses import dataclass, field

from tracemill.settings.vocabulary import Kind


@dataclass(frozen=True)
class SessionInfo:
    """`n_channels` counts the analysed channels, and `roles` all of them."""

    format: str
    kind: Kind | None = None
    rate_hz: float = 0.0
    n_channels: int = 0
    n_samples: int = 0
    n_segments: int = 0
    unit: str = ""
    roles: dict[str, int] = field(default_factory=dict)
    n_gaps: int = 0
    longest_gap_s: float = 0.0
    has_spikes: bool = False
    has_snippets: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def has_trace(self) -> bool:
        return self.n_samples > 0

    @property
    def duration_s(self) -> float:
        return self.n_samples / self.rate_hz if self.has_trace else 0.0
