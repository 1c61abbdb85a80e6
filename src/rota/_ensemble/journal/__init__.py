"""The append-only record of an ensemble's results, from which a later run resumes."""
