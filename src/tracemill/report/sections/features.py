"""The report on `features`."""

from collections.abc import Iterator

import xarray as xr

from tracemill.report.records import Section
from tracemill.report.wording import counted, duration


def summary(features: xr.Dataset) -> Iterator[str]:
    yield (
        f"{counted(int(features['n_features']), 'feature')} were measured on each of "
        f"{counted(int(features['n_examples']), 'example')} of {duration(features.attrs['example_s'])} (median)."
    )


SECTION = Section("features", "Features", notes=summary, methods=summary)
