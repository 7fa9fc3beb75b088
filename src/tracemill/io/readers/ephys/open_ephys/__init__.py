"""Readers for the formats of Open Ephys."""
