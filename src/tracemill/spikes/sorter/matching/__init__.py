"""Templates, and matching them to the trace as it drifts."""
