"""Each step's own section of the config."""
