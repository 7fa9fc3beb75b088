"""Folds, scores and tests of chance."""
