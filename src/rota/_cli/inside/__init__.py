"""The commands that reach inside a running job."""
