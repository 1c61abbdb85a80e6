"""What surrounds the routes: the gate, audiences, the audit log, sessions and the dashboard's files."""
