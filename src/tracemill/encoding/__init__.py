"""The stimulus features, events and fields that drive each unit."""
