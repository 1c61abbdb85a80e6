"""Whether each node is fit for work, and what to do about those that are not.

Like the scheduler, this has no I/O or clock, and both the server and the simulator drive it.

    up ─► waiting ─► draining ─► resting ─► repairing ─► verifying ─► up
          for a      until its   if it must     │            │
          place      jobs leave     ▲───────────┴── failed ──┴─► needs a person, after the last try

machine    the one entry point: events in; the scheduler's events, commands and records out
cases      that path, for one node
calendar   maintenance windows
causes     a node's condition in words
"""
