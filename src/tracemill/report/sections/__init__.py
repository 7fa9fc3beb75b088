"""One module for each step: its key numbers, verdicts, figures, tables and methods."""
