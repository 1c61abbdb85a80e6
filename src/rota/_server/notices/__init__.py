"""Notices by mail and webhook: which go when, their words, and their delivery."""
