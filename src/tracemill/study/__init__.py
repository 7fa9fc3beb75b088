"""From the sheet and the settings to keyed jobs, and running one job."""
