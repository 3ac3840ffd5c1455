"""The core of Ebbtide, and its Python API. The names are imported on first use, because numpy is slow to load."""

from importlib import import_module
from typing import TYPE_CHECKING

from ebbtide.engine.errors import BadInput, EbbtideError, FaultyFile

if TYPE_CHECKING:
    from ebbtide.engine.api import InputWarning, assess, decide
    from ebbtide.engine.pipeline import Assessment, Decision, Explanation
    from ebbtide.engine.policy.compiler import Policy
    from ebbtide.engine.policy.explanation import Reason
    from ebbtide.engine.settings import Settings, load_policy, load_settings

__all__ = [
    "Assessment",
    "BadInput",
    "Decision",
    "EbbtideError",
    "Explanation",
    "FaultyFile",
    "InputWarning",
    "Policy",
    "Reason",
    "Settings",
    "assess",
    "decide",
    "load_policy",
    "load_settings",
]
_API_MODULE_NAMES = ("api", "pipeline", "policy.compiler", "policy.explanation", "settings")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{module_name}") for module_name in _API_MODULE_NAMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
