"""Readers for extracellular acquisition systems."""
