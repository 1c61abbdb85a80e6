"""Carries out the health machine's commands: checks, repairs, and word to a person."""
