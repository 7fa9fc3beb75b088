"""PCA and ICA of channels, and low-rank reconstructions."""
