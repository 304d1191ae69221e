"""Users' ids and attributes, kept by the engine's row numbers, and the filters over them.

Arrow takes long to import, so the modules that use it are loaded only once there are attributes.
"""

from nearish.catalog.catalog import Catalog
from nearish.catalog.changes import Attributes, coerce_attributes, pack_change, unpack_change

__all__ = ["Attributes", "Catalog", "coerce_attributes", "pack_change", "unpack_change"]
