"""Optional dependencies, imported when a call needs them."""

import importlib
from typing import Any

from nearish.errors import NearishError


def require(module: str, *, extra: str, purpose: str) -> Any:
    """The module, or an error that says what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        top = module.partition(".")[0]
        package = {"sklearn": "scikit-learn"}.get(top, top)
        raise NearishError(
            f"{purpose} needs {package}: `pip install {package}`, or install nearish with its [{extra}] extra"
        ) from error
