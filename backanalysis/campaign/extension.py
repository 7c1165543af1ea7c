"""Whether a case may go on in a folder that already holds runs, and what is stored about it."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from backanalysis.calibration.problem import Problem
from backanalysis.case.campaign import CampaignSettings
from backanalysis.errors import InputError
from backanalysis.files.settings import parse_toml

MAX_KEPT_FILE_BYTES = 20_000_000
PACKAGES = ("backanalysis", "numpy", "scipy", "scikit-learn", "shap", "emcee", "gmsh", "cvxopt")

_MAY_RISE = ("max_runs", "max_ssr_runs", "min_runs", "srf_tolerance")
# These change what is concluded from the runs, but no run.
_WEIGHING = ("evidence.model_error", "evidence.shear_tests")
# These change how runs are made, but never what a run finds.
_FREE = {f"solver.{key}" for key in ("timeout_s", "retries", "seats", "keep_runs_in", "port", "python")} | {
    "solver.allow_stage_factors",
    "campaign.timeout_s",
    "campaign.retries",
}
_ORIENTATIONS = ("orientation", "face", "upper_face", "view")

# A difference in words, and whether the stored runs stay true under it.
Change = tuple[str, bool]


def describe_start(problem: Problem, kind: str) -> dict[str, Any]:
    case = problem.case
    return {
        "kind": kind,
        "source": case.source,
        "folder": str(case.folder.resolve()),
        "text": case.text,
        "solver": case.solver.name,
        "settings": case.campaign.model_dump(),
        "ranges": {key: [each.low, each.high] for key, each in case.ranged.items()},
        "fixed": {key: each.low for key, each in case.parameters.items() if not each.is_ranged},
        "files": {name: _digest(path) for name, path in named_files(problem).items()},
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def named_files(problem: Problem) -> dict[str, Path]:
    """By their paths from the case file, so that its folder can be moved."""
    folder = problem.case.folder.resolve()
    paths = [path.resolve() for path in problem.files]
    return {
        Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix(): path
        for path in paths
    }


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def extensions(old: Mapping[str, Any], new: Mapping[str, Any], folder: Path) -> list[str]:
    """The changes under which the stored runs stay true. Any other is refused."""
    if old["kind"] != new["kind"]:
        raise InputError(f"{folder}: holds a {old['kind']}, not a {new['kind']}; choose another folder")
    changes = [
        *_changed_entries(old, new),
        *_changed_plan(old["plan"], new["plan"]),
        *_changed_files(old, new),
    ]
    if refused := [line for line, keeps_runs in changes if not keeps_runs]:
        raise changed_case(new["source"], folder, refused)
    return [line for line, _ in changes]


def _changed_entries(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    # Draws over the narrower ranges would bias a sweep's probability of failure.
    widened = _widened(old, new) if new["kind"] == "campaign" else []
    before, after = _entries(old), _entries(new)
    for key in before | after:
        was, now = before.get(key), after.get(key)
        if key in _FREE or _meaning(key, was) == _meaning(key, now):
            continue
        has_risen = key.removeprefix("campaign.") in _MAY_RISE and after[key] > before[key]
        keeps_runs = has_risen or key.startswith(_WEIGHING) or (_ends(was), _ends(now)) in widened
        yield f"{key}: {_shown(was)} -> {_shown(now)}", keeps_runs


def _meaning(key: str, value: Any) -> Any:
    """What is left of an entry without its spelling."""
    if isinstance(value, str) and key.rpartition(".")[2] in _ORIENTATIONS:
        return [float(angle) for angle in re.findall(r"[\d.]+", value)]
    return _ends(value) if key.startswith("sets.") else value


def _changed_plan(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    for key, now in new.items():
        if key not in old or old[key] != now:
            was = old.get(key)
            if key == "draws":  # A forecast picks its runs out by their values, so any number will do.
                yield f"--runs: {now or 'the default'}", True
            else:
                yield f"--{key}: {was} -> {now}", key == "runs" and now > (was or now)


def _changed_files(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    """Shear tests and prism readings are weighed against the runs, and enter none."""
    weighed = {
        Path(value)
        for key, value in _entries(new).items()
        if re.fullmatch(r"evidence\.(shear_tests.*\.file|displacements.*\.prisms)", key)
    }
    for name, digest in new["files"].items():
        if old["files"].get(name, digest) != digest:
            yield f"{name}: its contents differ", Path(name) in weighed


def changed_case(source: str, folder: Path, differences: list[str]) -> InputError:
    listed = "".join(f"\n  {line}" for line in differences)
    return InputError(
        f"{source}: differs from the case whose runs are in {folder}:{listed}\n"
        "Undo the change, or choose another --out. A larger budget keeps the runs; so do a campaign's "
        "widened ranges, shear tests, prism readings and model error."
    )


def _widened(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[list[float], list[float]]]:
    before = {key: _ends(value) for key, value in (old["fixed"] | old["ranges"]).items()}
    pairs = [(before[key], ends) for key, ends in new["ranges"].items() if key in before]
    return [(was, now) for was, now in pairs if now[0] <= was[0] and was[1] <= now[1]]


def _entries(start: Mapping[str, Any]) -> dict[str, Any]:
    """Every value that the case states, so that comments, order and spelled-out defaults are no change."""
    data = parse_toml(start["text"], start["source"])
    data["solver"] = data.get("solver", {}) | {"name": start["solver"]}
    # An earlier release stored fewer settings.
    data["campaign"] = CampaignSettings.model_construct().model_dump() | start["settings"]
    return dict(_flattened(data, ""))


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for number, inner in enumerate(value, start=1):
            yield from _flattened(inner, f"{path}[{number}]")
    else:
        yield path, value


def _ends(value: Any) -> Any:
    return [value, value] if isinstance(value, int | float) else value


def _shown(value: Any) -> str:
    return "(absent)" if value is None else f"{value!r:.80}"
