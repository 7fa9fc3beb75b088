"""Tables and recordings in delimited text."""
