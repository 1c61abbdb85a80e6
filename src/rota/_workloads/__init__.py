"""Scenarios made from a short description. docs/workloads.md gives its format."""
