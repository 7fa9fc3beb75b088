"""Classification, within a session and across sessions."""
