"""Readers for sound, arrays and headerless samples."""
