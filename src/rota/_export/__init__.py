"""A live server's past, or its present, as a scenario for the simulator."""
