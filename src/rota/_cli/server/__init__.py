"""The commands that start, stop, configure and back up a server."""
