"""What the server measures: utilisation, Prometheus's metrics and the books of the four measures."""
