"""Array tools that know nothing of neuroscience."""
