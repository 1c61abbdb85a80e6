"""Answers one question for the server that started it, in a process that takes no time from its scheduling."""

import gc
import pickle
import sys
import time

from rota._forecast.forecast import forecast

gc.disable()  # it lives for seconds
pickle.dump(forecast(pickle.load(sys.stdin.buffer), time.monotonic), sys.stdout.buffer)
