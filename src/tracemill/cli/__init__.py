"""The `tracemill` command."""
