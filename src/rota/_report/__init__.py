"""The HTML pages that commands write. Each is one file that needs no network."""
