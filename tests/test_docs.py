"""The README and the manual, held to the product: their TOML, commands, Python, keys and links.

A fenced block with the line `<!-- not run -->` above it is TOML of another kind, or Python too slow to
run or needing the reader's own files. Such Python is still parsed, and its calls are checked against the API.
"""

import ast
import inspect
import re
import shlex
import tomllib
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from pydantic import BaseModel, ValidationError

import backanalysis
from backanalysis.campaign.solvers import ManualOptions
from backanalysis.case import parse_case
from backanalysis.case.geometry_tables import Slope, Structures, slope_form
from backanalysis.case.reading import CaseFile
from backanalysis.cli import app
from backanalysis.susceptibility.screening.settings import ScreeningSettings
from backanalysis.susceptibility.study import Settings
from solver_adapters.command.options import CommandOptions
from solver_adapters.fe import Options
from solver_adapters.rs3 import RS3Options
from solver_adapters.sfepy import SfePyOptions

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = "<!-- not run -->"
SOLVER_OPTIONS = {
    "fe": Options,
    "limit-equilibrium": Options,
    "sfepy": SfePyOptions,
    "rs3": RS3Options,
    "command": CommandOptions,
    "manual": ManualOptions,
}
# The tables that are checked apart from their file.
SCHEMAS = {
    "": [CaseFile, Structures, Settings],
    "slope": list(get_args(Slope)),
    "solver": list(SOLVER_OPTIONS.values()),
    "screening": [ScreeningSettings],
}
FILE_ENDINGS = {"toml", "csv", "json", "html", "tif", "png", "svg", "py", "md", "xlsx", "gpkg", "dxf", "db"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def blocks(page, *languages):
    """Each code block's place, its text, and whether it is to be run."""
    for before, token in pairwise(tokens(page)):
        if token.type in ("fence", "code_block") and token.info.strip() in languages:
            yield f"{page.name}:{token.map[0] + 1}", token.content, before.content.strip() != NOT_RUN


def schema_faults(schema, data):
    """What is wrong with the keys that a fragment has. Rules that span keys cannot be asked of it."""
    try:
        schema.model_validate(data)
    except ValidationError as error:
        return [
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
            for fault in error.errors()
            if fault["type"] != "missing"
            and not (fault["type"] == "value_error" and isinstance(fault["input"], dict))
        ]
    return []


def case_faults(data):
    structures = {key: data[key] for key in Structures.model_fields if key in data}
    options = dict(data.get("solver", {}))
    solver = options.pop("name", None)
    schemas = [SOLVER_OPTIONS.get(solver)] if solver else SCHEMAS["solver"]
    return [
        *schema_faults(CaseFile, data),
        *schema_faults(Structures, structures),
        *schema_faults(slope_form(data.get("slope")), data.get("slope", {})),
        *min((schema_faults(schema, options) for schema in schemas if schema), key=len, default=[]),
    ]


def study_faults(data):
    return [*schema_faults(Settings, data), *schema_faults(ScreeningSettings, data.get("screening", {}))]


def toml_faults(text):
    data = tomllib.loads(text)
    if {"slope", "joints", "rock", "sets"} <= set(data):
        parse_case(text, "the example", ROOT)
    return min(case_faults(data), study_faults(data), key=len)


@each_page
def test_toml_examples_fit_a_case_or_a_study(page):
    faults = {place: toml_faults(text) for place, text, is_run in blocks(page, "toml") if is_run}
    assert {place: found for place, found in faults.items() if found} == {}


def command_fault(line, is_whole):
    """Why the CLI would refuse a line. A synopsis, or a command in a sentence, need only use real names."""
    words = shlex.split(line.replace("\\", "/"), comments=True)[1:]
    words = words[: next((n for n, word in enumerate(words) if word in ("|", ">", "&&", "&", ";")), None)]
    group = typer.main.get_command(app)
    if not words or words[0].startswith("-") or words[0].isupper():
        return None
    if words[0] not in group.commands:
        return f"no command is called {words[0]}"
    command = group.commands[words[0]]
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    if unknown := set(re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(words))) - known:
        return f"unknown options {sorted(unknown)}"
    if is_whole and not any(re.search(r"^[A-Z]+$|[\[<]|\.\.\.|--help", word) for word in words):
        try:
            command.make_context(words[0], words[1:])
        except Exception as error:
            return str(error)
    return None


@each_page
def test_commands_parse(page):
    start = re.compile(r"^\s*(?:[$>] )?(?:\S*[/\\])?(backanalysis\s.*)", re.MULTILINE)
    shell = blocks(page, "", "sh", "bash", "shell", "console", "powershell")
    lines = [(line, True) for _, text, _ in shell for line in start.findall(text.replace("\\\n", " "))]
    lines += [(line, False) for code in inline(page, "code_inline") for line in start.findall(code.content)]
    assert {line: fault for line, is_whole in lines if (fault := command_fault(line, is_whole))} == {}


def check_calls(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("backanalysis", "solver_adapters")):
            for name in node.names:
                getattr(import_module(node.module), name.name)
        if isinstance(node, ast.Call) and re.fullmatch(r"backanalysis\.\w+", ast.unparse(node.func)):
            signature = inspect.signature(getattr(backanalysis, node.func.attr))
            signature.bind(*node.args, **{keyword.arg: None for keyword in node.keywords})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page, "python"))], ids=lambda p: p.stem
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = backanalysis.init("wedge", tmp_path)[0].file
    case.write_text(case.read_text().replace('name = "fe"', 'name = "limit-equilibrium"'))
    namespace = {"__name__": "__main__"}
    for place, source, is_run in blocks(page, "python"):
        check_calls(source)
        if is_run:
            exec(compile(source, place, "exec"), namespace)


def key_paths(annotation, path=()):
    """The path of every key under a schema; `*` stands for a name that the user chooses."""
    if get_origin(annotation) is dict:
        yield (*path, "*")
        yield from key_paths(get_args(annotation)[1], (*path, "*"))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*path, field.alias or name)
            yield from key_paths(field.annotation, (*path, field.alias or name))
    else:
        for argument in get_args(annotation):
            yield from key_paths(argument, path)


@cache
def schema_keys():
    found = {("solver", "name")}
    for table, schemas in SCHEMAS.items():
        found.update(path for schema in schemas for path in key_paths(schema, (table,) if table else ()))
    return found - {("solver", "*"), ("screening", "*")}


def is_key(name):
    steps = re.sub(r"\[\w*\]", "", name).split(".")
    return any(
        len(path) == len(steps) and all(known in ("*", step) for known, step in zip(path, steps, strict=True))
        for path in schema_keys()
    )


@each_page
def test_the_keys_that_a_page_names_exist(page):
    tables = {path[0] for path in schema_keys()}
    names = (
        re.fullmatch(r"\[*(\w+(?:\.\w+)+)\]*(?: = .*)?", code.content) for code in inline(page, "code_inline")
    )
    steps = (name[1].split(".") for name in names if name)
    named = {".".join(path) for path in steps if path[0] in tables and path[-1] not in FILE_ENDINGS}
    assert sorted(name for name in named if not is_key(name)) == []


def test_every_key_is_documented():
    code = [code.content for page in PAGES for code in inline(page, "code_inline")]
    code += [text for page in PAGES for _, text, _ in blocks(page, "toml")]
    words = {"*", *re.findall(r"\w+", " ".join(code))}
    assert sorted(".".join(path) for path in schema_keys() if path[-1] not in words) == []


def test_every_command_and_option_is_documented():
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(app).commands
    options = {name for each in commands.values() for option in each.params for name in option.opts[:1]}
    wanted = {*(f"backanalysis {name}" for name in commands), *(name for name in options if name[0] == "-")}
    assert sorted(name for name in wanted if not re.search(rf"{name}(?![\w-])", text)) == []


def test_the_api_page_gives_every_function_with_its_arguments():
    shown = dict(re.findall(r"`(\w+)\(([^`]*)\)`", (ROOT / "docs" / "python.md").read_text(encoding="utf-8")))
    for name in backanalysis.__all__:
        arguments = inspect.signature(getattr(backanalysis, name)).parameters
        assert re.findall(r"(?:^|, )(\w+)", shown[name]) == list(arguments), name


def anchors(page):
    titles = (title.content for opening, title in pairwise(tokens(page)) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    links = [link.attrs["href"] for link in inline(page, "link_open")]
    links += [image.attrs["src"] for image in inline(page, "image")]
    broken = []
    for link in map(urlsplit, links):
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        if not link.scheme and not (
            target.exists() and (not link.fragment or link.fragment in anchors(target))
        ):
            broken.append(link.geturl())
    assert broken == []


def test_these_checks_catch_mistakes():
    assert toml_faults("[water]\nru = 0.2") == [] != toml_faults("[water]\nr_u = 0.2")
    assert toml_faults("[sets.a]\nfriction_deg = [30, 10]") and toml_faults('[solver]\nname = "fe"\nmesh = 1')
    assert is_key("sets.basal.jrc") and not is_key("slope.height")
    assert command_fault("backanalysis solve case.toml --ssr", True) is None
    for line in ("backanalysis solv CASE", "backanalysis solve CASE [--srr]", "backanalysis solve --ssr"):
        assert command_fault(line, True)
    with pytest.raises(TypeError):
        check_calls("backanalysis.solve('case.toml', srf=True)")
