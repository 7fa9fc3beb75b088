"""What comes with a recording: events, labels, a stimulus and spikes."""
