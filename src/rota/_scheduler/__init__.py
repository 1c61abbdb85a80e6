"""The pure scheduler: events in, decisions out. No I/O, clock or randomness."""
