"""Graphs of nearest neighbours for scikit-learn. See docs/integrations.md."""

from nearish.extras import require

require("sklearn", extra="sklearn", purpose="nearish.sklearn")

from nearish.sklearn.transformer import NeighborsTransformer  # noqa: E402

__all__ = ["NeighborsTransformer"]
