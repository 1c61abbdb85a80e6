"""What labs run today, to compare Rota's policy with. docs/workloads.md gives the rules of each."""
