"""What labs run today, to compare Rota's policy with. docs/reference/simulator.md gives the rules of each."""
