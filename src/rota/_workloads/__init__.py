"""Scenarios made from a short description. docs/reference/workloads.md gives its format."""
