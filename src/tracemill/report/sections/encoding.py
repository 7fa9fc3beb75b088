"""The report on `encoding`."""

from collections.abc import Iterator

import xarray as xr

from tracemill.report.elements import (
    Cell,
    Headline,
    Section,
    Table,
    Verdict,
    graded,
    measure_columns,
)
from tracemill.report.figures.units import receptive_fields as plots
from tracemill.report.figures.units import responses
from tracemill.report.formatting import duration, hundredths, number, pluralize
from tracemill.report.plotting.style import unit_colour

COLUMNS = {
    "sta_spikes": ("Spikes averaged", number),
    "sta_peak_lag": ("Average's peak", number),
    "sta_significant": ("Significant average", lambda flag: {0: "no", 1: "yes"}.get(flag, "–")),
    "n_excitatory": ("Excitatory filters", number),
    "n_suppressive": ("Suppressive filters", number),
    "bits_per_spike": ("One filter", hundredths),
    "bits_per_spike_2d": ("Two filters", hundredths),
    "spike_field_peak": ("Locks best to", number),
}


def verdicts(encoding: xr.Dataset) -> Iterator[Verdict]:
    if "n_driven_units" in encoding:
        driven = int(encoding["n_driven_units"])
        evidence = f"The stimulus drives {driven} of {pluralize(encoding.sizes['unit'], 'unit')}."
        advice = " Check that stimulus and spikes share one clock." * (not driven)
        yield Verdict(graded(False, not driven), "Stimulus", evidence + advice)


def tables(encoding: xr.Dataset) -> Iterator[Table]:
    headings, cells = measure_columns(encoding, COLUMNS)
    units = zip(encoding["unit"].values, encoding["unit_name"].values, cells, strict=False)
    rows = [[Cell(name, colour=unit_colour(unit)), *measures] for unit, name, measures in units]
    reading = "Bits are the information in one spike, on time that the model was not fitted to."
    yield Table("Units", reading * ("bits_per_spike" in encoding), ["Unit", *headings], rows)


def methods(encoding: xr.Dataset) -> Iterator[str]:
    attrs = encoding.attrs
    if "sta" in encoding:
        measures = "average and covariance were" if "stc_eigenvalue" in encoding else "average was"
        yield (
            f"The spike-triggered {measures} taken over the {duration(attrs['before_s'])} before "
            "each spike."
        )
    if "nonlinearity" in encoding:
        yield (
            f"Filters were tested against {pluralize(attrs['shifts'], 'time shift')} of the "
            "spikes, and the input-output function, from Bayes' rule, was scored on held-out time."
        )
    if "psth" in encoding:
        yield (
            f"PSTHs of {pluralize(encoding['n_trials'], 'trial')} used bins of "
            f"{duration(attrs['psth_bin_s'])}."
        )
    if "spike_field_coherence" in encoding:
        yield f"Spike-field coherence used Hann windows of {duration(attrs['field_window_s'])}."


SECTION = Section(
    "encoding",
    "Encoding",
    order=80,
    headlines=(Headline("n_driven_units", "Driven units", notable=0.5, relative=True),),
    plots=(
        plots.average,
        plots.covariance,
        plots.model,
        responses.psth,
        responses.field,
    ),
    verdicts=verdicts,
    tables=tables,
    methods=methods,
)
