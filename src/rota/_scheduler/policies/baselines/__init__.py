"""What labs run today, to compare Rota's policy with. docs/reference/workloads.md gives the rules of each."""
