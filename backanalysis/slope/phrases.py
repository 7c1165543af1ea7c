"""Volumes and lists of names, as messages give them."""

from collections.abc import Sequence


def describe_volume(volume_m3: float) -> str:
    return f"{volume_m3:,.0f}" if volume_m3 >= 100 else f"{volume_m3:.3g}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
