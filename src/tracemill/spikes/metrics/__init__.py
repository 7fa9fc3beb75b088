"""Measures of sorted units."""
