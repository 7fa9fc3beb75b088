"""The figures of each step. Each is a function of that step's Dataset."""
