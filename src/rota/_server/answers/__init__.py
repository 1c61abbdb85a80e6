"""Answers that need the simulator or a process of their own: `why`, previews and exports."""
