"""Finding spikes of unknown shape."""
