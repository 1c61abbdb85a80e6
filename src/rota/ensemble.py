"""Run many short tasks through a tree of managers."""
