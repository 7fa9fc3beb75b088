"""The data model: recordings, sessions, valid time, events and epochs."""
