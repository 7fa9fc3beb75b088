"""Figures of classification."""
