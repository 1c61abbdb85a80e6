"""What this machine has to offer."""

from rota._hardware.machine import Machine, discover

__all__ = ["Machine", "discover"]
