"""Nodes: who has joined, their health, orders about them, and the map."""
