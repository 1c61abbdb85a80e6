"""What Linux offers a supervisor: accounts, control groups, processes and signals."""
