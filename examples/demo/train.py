"""A stand-in for training: it counts steps, checkpoints when Rota asks, and resumes where it left off."""

import os
import sys
import time
from pathlib import Path

from rota import job

STEPS = 10_000

checkpoint = Path(f"checkpoint-{os.environ.get('ROTA_JOB_ID', 'local')}")
first = int(checkpoint.read_text()) if checkpoint.exists() else 0
print(f"resumed from step {first}" if first else "started from scratch")

for step in range(first, STEPS):
    time.sleep(0.05)  # the training would go here
    if job.should_stop():
        checkpoint.write_text(str(step + 1))
        print(f"saved a checkpoint at step {step + 1}")
        sys.exit()

job.finished()
