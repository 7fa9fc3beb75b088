"""From detected spikes to units."""
