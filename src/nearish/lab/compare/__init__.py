"""Two indexes side by side: how they differ, and which difference makes one of them work harder."""

from nearish.lab.compare.comparing import compare
from nearish.lab.compare.comparison import Comparison

__all__ = ["Comparison", "compare"]
