"""One small process for each run, which owns the run's processes, log and exit status.

    executor ── handles.Launcher ──► launcher ──fork──► supervisor ──fork──► the job's command
        └────── handles.Supervised ── control pipe ────────┘ └──► the run's folder (records)

The job sees only its `workplace`, never the run's folder. `rota exec` comes in by the door, and is served by a relay
(`inside`). `clearing` follows every run; `leftovers` sees to it if the supervisor has died.

A run is one rank of one attempt. Supervisors outlive everything to their left. This package uses only the
standard library and nothing else of Rota's, so that they stay small.
"""
