"""TOML files checked against a schema, with errors that name the file, the field and the cause."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from backanalysis.errors import InputError

MAX_TOML_BYTES = 2_000_000


class Table(BaseModel):
    """A TOML table that refuses keys which it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Schema = TypeVar("Schema", bound=BaseModel)


def read_toml_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES // 10**6} MB for a TOML file")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the encoding is not UTF-8, as TOML requires; save it as UTF-8") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: arrays or tables are nested too deeply") from None


def validate(schema: type[Schema], data: Mapping[str, Any], source: str, table: str = "") -> Schema:
    """Check `data`, which stands at `table` in the file `source`, and report every fault at once."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        lines = [
            f"{source}: {_field_name(table, fault['loc'])}{_cause(schema, fault)}" for fault in error.errors()
        ]
        raise InputError("\n".join(lines)) from None


def _field_name(table: str, location: tuple[int | str, ...]) -> str:
    steps = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in location)
    name = (table + steps).lstrip(".")
    return f"{name}: " if name else ""


def _cause(schema: type[BaseModel], fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        key = str(fault["loc"][-1])
        close = difflib.get_close_matches(key.lower(), set(_known_keys(schema, set())) - {key}, n=1)
        return "unknown key" + (f"; did you mean {close[0]}?" if close else "")
    if fault["type"] == "missing":
        return "missing"
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    return f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r:.60}"


def _known_keys(annotation: Any, seen: set[type]) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation not in seen:
        seen.add(annotation)
        for name, described in annotation.model_fields.items():
            yield described.alias or name
            yield from _known_keys(described.annotation, seen)
    for argument in getattr(annotation, "__args__", ()):
        yield from _known_keys(argument, seen)
