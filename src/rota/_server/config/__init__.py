"""The cluster that a server serves, and changes to its file."""
