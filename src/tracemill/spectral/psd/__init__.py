"""The parts of `spectra.nc`."""
