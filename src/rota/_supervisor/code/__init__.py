"""A job's code: what its checkout holds, and unpacking its snapshot."""
