"""What drives each unit: events, the field and a stimulus."""
