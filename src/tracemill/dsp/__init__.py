"""Filters and transforms on arrays."""
