"""A reader for each format of a history of jobs."""
