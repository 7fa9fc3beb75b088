"""Seeded recordings with known truth."""
