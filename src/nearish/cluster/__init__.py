"""An index in shards, built and served on a Ray cluster. Ray is imported when a call needs it."""

from nearish.cluster.building import build
from nearish.cluster.folder import clean
from nearish.cluster.index import ClusterIndex, open
from nearish.cluster.merging import ClusterHits
from nearish.cluster.runtime import ClusterError

__all__ = ["ClusterError", "ClusterHits", "ClusterIndex", "build", "clean", "open"]
