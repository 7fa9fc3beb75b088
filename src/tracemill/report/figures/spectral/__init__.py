"""Figures of spectra, scalograms and entropy."""
