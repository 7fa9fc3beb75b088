"""From raw samples to a whitened spike band."""
