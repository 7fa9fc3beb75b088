"""The quality of channels and of stretches of time."""
