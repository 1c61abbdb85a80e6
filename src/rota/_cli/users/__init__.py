"""The commands about users, tokens and signing in."""
