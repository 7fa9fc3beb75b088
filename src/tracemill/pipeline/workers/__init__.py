"""The processes in which jobs run."""
