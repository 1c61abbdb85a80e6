"""Shares one GPU among tasks by choosing their MIG slices. It needs no server."""
