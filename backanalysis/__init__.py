"""Back-analysis of failed rock wedges, and maps of which wall is next.

Each command is a function here. They load on first use, which keeps start-up short.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "api.model": ("init", "check", "solve", "verify"),
    "api.campaign": ("sweep", "run", "status", "ask", "tell", "review"),
    "api.reports": ("write_report", "export", "serve", "watch"),
    "api.structures": ("structures",),
    "api.solvers": ("solvers",),
    "api.forecast": ("predict",),
    "api.maps": ("map",),
    "case": ("load_case",),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
