"""Examples, and what is measured on each."""
