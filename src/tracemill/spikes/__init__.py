"""Spike sorting, and the measures that explain a sort."""
