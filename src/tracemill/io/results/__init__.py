"""Writing and opening result files."""
