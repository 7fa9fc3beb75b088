"""From what files store to a session's recordings."""
