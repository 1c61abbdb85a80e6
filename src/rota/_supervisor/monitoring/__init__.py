"""What a run shows of itself: its log, signs of life, stacks, checkpoints and progress."""
