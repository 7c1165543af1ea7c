"""Input decks and arguments with `{{ basal.friction_deg }}` in them."""

import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from backanalysis.errors import InputError
from backanalysis.solver import Trial


def fill(text: str, trial: Trial, where: str) -> str:
    if "{{" not in text and "{%" not in text:
        return text
    names = {"tan": math.tan, "radians": math.radians, "python": sys.executable, "ssr": trial.ssr}
    try:
        return _compiled(text).render({**names, "value": dict(trial.parameters), **_nested(trial.parameters)})
    except TemplateSyntaxError as error:
        raise InputError(f"{where}, line {error.lineno}: {error.message}") from None
    except (TemplateError, ArithmeticError, TypeError, ValueError) as error:
        raise InputError(
            f"{where}: cannot fill a placeholder: {error}. The parameters are {', '.join(trial.parameters)}"
        ) from None


@lru_cache(maxsize=32)
def _compiled(text: str) -> Template:
    environment = SandboxedEnvironment(
        undefined=StrictUndefined,
        finalize=_written,
        trim_blocks=True,
        keep_trailing_newline=True,
        newline_sequence="\r\n" if "\r\n" in text else "\n",
    )
    return environment.from_string(text)


def _nested(parameters: Mapping[str, float]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in parameters.items():
        *path, last = key.split(".")
        branch = tree
        for step in path:
            branch = branch.setdefault(step, {})
        branch[last] = float(value)
    return tree


def _written(value: Any) -> Any:
    """Every digit, a decimal point and no exponent, which is the one spelling that all programs read."""
    if isinstance(value, dict) or callable(value) and not isinstance(value, StrictUndefined):
        raise ValueError("it names a table or a function, not a number")
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise ValueError(f"it comes to {value}")
    digits = format(Decimal(repr(float(value))), "f")
    return digits if "." in digits else f"{digits}.0"
