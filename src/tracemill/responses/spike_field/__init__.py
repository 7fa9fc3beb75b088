"""How spikes relate to a field signal, once their own waveforms are taken out of it."""
