"""Drawing tools that figures share."""
