"""Chunks, filters, resampling and channel quality."""
