"""The `spikes` section."""

from typing import Literal

from pydantic import Field

from tracemill.settings.steps.sorter import SorterSettings


class SpikesSettings(SorterSettings):
    """How spikes are found, sorted and judged."""

    method: Literal["matching", "classic"] = "matching"
    """`matching` learns templates and matches them, which resolves overlapping spikes. `classic`
    is a threshold, PCA and k-means; snippets, and given times with no unit, always get it."""

    n_units: int | None = Field(default=None, ge=1, le=100)
    """The k of `classic`, for each wire, tetrode or block of sites. Blank: chosen from the data."""

    n_components: int | None = Field(default=None, ge=1)
    """How many principal components `classic` clusters. Blank: two a channel, from 3 to 12."""

    before_ms: float = Field(default=1.0, gt=0, le=50)
    """How long before a spike its snippet starts, for `classic` and for given spikes."""

    after_ms: float = Field(default=2.0, gt=0, le=50)
    """How long after a spike its snippet ends, for `classic` and for given spikes."""

    refractory_ms: float = Field(default=2.0, ge=1, le=20)
    """Two spikes of one unit that are closer than this violate its refractory period."""
