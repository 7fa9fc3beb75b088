"""Formats and their files, known by name alone. Planning imports this."""
