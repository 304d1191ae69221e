"""Nested state as a JSON header and named arrays, and back."""

from typing import Any

import numpy as np

from nearish.storage.sections import Streamed

Nested = dict[str, Any]
ARRAY = "$array"


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | Streamed) or (isinstance(value, tuple) and all(map(_is_array, value)))


def flatten(state: Nested, prefix: str = "") -> tuple[Nested, dict[str, Any]]:
    """A tuple of arrays is one array in pieces."""
    meta: Nested = {}
    arrays: dict[str, Any] = {}
    for key, value in state.items():
        if isinstance(value, dict):
            meta[key], inner = flatten(value, f"{prefix}{key}.")
            arrays |= inner
        elif _is_array(value):
            meta[key], arrays[prefix + key] = ARRAY, list(value) if isinstance(value, tuple) else value
        else:
            meta[key] = value.item() if isinstance(value, np.generic) else value
    return meta, arrays


def unflatten(meta: Nested, arrays: dict[str, Any], prefix: str = "") -> Nested:
    def restored(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return unflatten(value, arrays, f"{prefix}{key}.")
        return arrays[prefix + key] if value == ARRAY else value

    return {key: restored(key, value) for key, value in meta.items()}
