"""Figures and pages, drawn from artifacts alone."""
