"""Whether a shape fits on a set of nodes, and which of them to use."""

from rota._scheduler.placement.nodes import CANDIDATES, Cost
from rota._scheduler.placement.seating import may_fit, seat

__all__ = ["CANDIDATES", "Cost", "may_fit", "seat"]
