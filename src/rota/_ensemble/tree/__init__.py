"""The managers' logic: messages in, messages out, with no I/O or clock of its own."""
