"""Importing PyTorch makes a million objects, and a third of a short run would go on looking among them for garbage."""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
