"""The commands that make scenarios and simulate them."""
