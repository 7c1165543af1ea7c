"""TOML files checked against a schema, with errors that name the file, the field and the cause."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from backanalysis.errors import InputError

MAX_TOML_BYTES = 2_000_000
LISTED_FAULTS = 30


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
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        quoted = "\n    " + text.split("\n")[int(place[1]) - 1].strip()[:120] if place else ""
        advice = ". Write a Windows path with / or in 'single quotes'" if "\\" in quoted else ""
        raise InputError(f"{source}: not valid TOML: {error}{advice}{quoted}") from None
    except RecursionError:
        raise InputError(f"{source}: arrays or tables are nested too deeply") from None


def validate(schema: type[Schema], data: Mapping[str, Any], source: str, table: str = "") -> Schema:
    """Check `data`, which stands at `table` in the file `source`, and report its faults at once."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        faults = error.errors()[:LISTED_FAULTS]
        lines = [f"{source}: {_field_name(table, fault['loc'])}{_cause(schema, fault)}" for fault in faults]
        if unlisted := error.error_count() - len(faults):
            lines.append(f"{source}: and {unlisted:,} more faults")
        raise InputError("\n".join(lines)) from None


def _field_name(table: str, location: tuple[int | str, ...]) -> str:
    steps = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in location)
    name = (table + steps).lstrip(".")
    return f"{name}: " if name else ""


def _cause(schema: type[BaseModel], fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return f"unknown key{_advice(schema, fault['loc'])}"
    if fault["type"] == "missing":
        return "missing"
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "too_long":
        return f"may have at most {fault['ctx']['max_length']:,} entries"
    if fault["type"] in ("dict_type", "model_type"):
        return f"must be a table, not {fault['input']!r:.60}"
    return f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r:.60}"


def _advice(schema: type[BaseModel], location: tuple[int | str, ...]) -> str:
    key, tables = str(location[-1]).lower(), [schema]
    for step in location[:-1]:
        # A step that names no field is an index, or a name of the user's own.
        fields = [_fields(table)[step] for table in tables if step in _fields(table)]
        tables = [table for annotation in fields for table in _tables_in(annotation)] or tables
    known = list(dict.fromkeys(name for table in tables for name in _fields(table) if name != location[-1]))
    close = difflib.get_close_matches(key, known, n=1)
    if not close:
        return f"; the keys here are {', '.join(known)}" if known else ""
    has_other_unit = key != close[0] and "_" in key and key.rpartition("_")[0] == close[0].rpartition("_")[0]
    return f"; did you mean {close[0]}?" + (" If so, give the value in that unit." if has_other_unit else "")


def _fields(table: type[BaseModel]) -> dict[Any, Any]:
    return {field.alias or name: field.annotation for name, field in table.model_fields.items()}


def _tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in getattr(annotation, "__args__", ()):
        yield from _tables_in(argument)
