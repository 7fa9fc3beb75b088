"""Readers of recordings and tables; saving and opening artifacts."""
