"""Searching and changing numbered rows at a promised recall, for every kind of structure."""

from nearish.engine.selection import Selection
from nearish.engine.settings import Settings
from nearish.engine.snapshot import Snapshot
from nearish.engine.warmup import warm_up
from nearish.kinds import KINDS

__all__ = ["KINDS", "Selection", "Settings", "Snapshot", "warm_up"]
