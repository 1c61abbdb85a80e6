"""Reading files as people save them. docs/reference/files.md describes the formats and their limits."""
