"""Spectra, scalograms and spectral entropy."""
