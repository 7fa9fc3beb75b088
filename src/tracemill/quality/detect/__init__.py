"""Finding what cannot be signal, by its shape and never by its size alone."""
