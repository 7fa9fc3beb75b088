"""The sorter of `method: classic`."""
