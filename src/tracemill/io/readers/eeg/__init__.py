"""Readers for EEG formats."""
