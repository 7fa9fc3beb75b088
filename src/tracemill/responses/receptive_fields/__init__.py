"""Spike-triggered averages and covariances, and the models built on them."""
