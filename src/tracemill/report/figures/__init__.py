"""Each step's figures."""
