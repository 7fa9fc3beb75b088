"""The `signal` step: resampling, filtering, re-referencing and quality."""
