"""How each job and session ended, and what is said of it."""
