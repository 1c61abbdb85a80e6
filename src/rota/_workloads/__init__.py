"""Scenarios made from a short description. docs/reference/simulator.md gives its format."""
