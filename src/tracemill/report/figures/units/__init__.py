"""Figures of units and their responses."""
