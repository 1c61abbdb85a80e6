"""Reading files as people save them. docs/files.md describes the formats and their limits."""
