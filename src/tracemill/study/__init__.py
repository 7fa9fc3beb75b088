"""What the user described: the config, the sheet and the raw folder."""
