"""One module for each family of formats. `formats.py` holds the table that picks among them."""
