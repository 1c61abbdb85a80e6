"""report.html: a simulation in pictures, in one file that needs no network."""
