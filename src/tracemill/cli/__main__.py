"""`python -m tracemill.cli`, for where the `tracemill` command is not on the path."""

from tracemill.cli.main import app

app(prog_name="tracemill")
