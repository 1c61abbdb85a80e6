"""Deleting what has outlived the `retention` settings, and saying so to whoever asks for it."""
