"""Numbers that may be ranges, and the keys that they go by."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, cast

from pydantic import BaseModel, PlainValidator

# Far beyond any slope, yet small enough that no product of inputs overflows.
LARGEST = 1e12


@dataclass(frozen=True)
class Parameter:
    """A range to calibrate, or a fixed number if its ends meet. `bounds` are its physical limits."""

    low: float
    high: float
    bounds: tuple[float, float] = field(default=(-math.inf, math.inf), compare=False, repr=False)

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    @property
    def is_ranged(self) -> bool:
        return self.low < self.high


def checked_number(value: Any, bounds: tuple[float, float], hint: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"must be a number, or a range such as [10, 30], not {value!r:.60}")
    low, high = bounds
    if not low <= cast(float, value) <= high:
        allowed = f"at least {low:g}" if high == LARGEST and value < low else f"between {low:g} and {high:g}"
        raise ValueError(f"must be {allowed}, not {value!r:.60}" + (f"; {hint}" if hint else ""))
    return float(value)


def quantity(low: float = -LARGEST, high: float = LARGEST, hint: str = "") -> PlainValidator:
    """Marks a field as a number or a `[low, high]` range that lies within these physical limits."""

    def read(value: Any) -> Parameter:
        ends = value if isinstance(value, list) and len(value) == 2 else [value, value]
        first, last = (checked_number(end, (low, high), hint) for end in ends)
        if first > last:
            raise ValueError(f"the range [{first:g}, {last:g}] is reversed; write [{last:g}, {first:g}]")
        return Parameter(first, last, (low, high))

    return PlainValidator(read)


def keyed_parameters(table: Any, prefix: str) -> Iterator[tuple[str, Parameter]]:
    """Every parameter in a table and the tables within it, keyed by its path."""
    if isinstance(table, Parameter):
        yield prefix, table
    elif isinstance(table, BaseModel | Mapping):
        for name, value in dict(table).items():
            yield from keyed_parameters(value, f"{prefix}.{name}")
