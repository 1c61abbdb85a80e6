"""The server's memory: jobs, attempts, the ledger, and a journal of every step of the scheduler."""
