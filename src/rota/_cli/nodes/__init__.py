"""The commands about nodes and machines."""
