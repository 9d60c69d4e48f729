"""The arguments and options that name data sources, and their conversion to `Inputs`."""

import codecs
import re
from pathlib import Path
from typing import Any

import click

from autoimb.cli.flags import combine_options, make_choice, make_option
from autoimb.io.source import STANDARD_INPUT, DataSource, Inputs, is_url

TEST_NAME = "test"  # The name by which --query refers to --test.
_NAMED_QUERY = re.compile(r"(?s)\s*([\w.-]+)\s*=(.*)")  # No SQL statement starts like this.


def parse_location(text: str) -> str:
    if text != STANDARD_INPUT and not is_url(text) and not Path(text).exists():
        raise click.BadParameter(f"Path {text!r} does not exist.")
    return text


def _parse_encoding(text: str) -> str:
    try:
        "".encode(text := text.strip())
    except LookupError:
        raise click.BadParameter(f"{text!r} is unknown. Use a name such as cp1250.") from None
    return codecs.lookup(text).name


def _parse_related(ctx: click.Context, param: click.Parameter, items: list[str]) -> dict[str, str]:
    locations = {}
    for item in items:
        is_unnamed = "=" not in item or is_url(item) or Path(item).exists()
        name, _, location = ("", "", item) if is_unnamed else item.partition("=")
        source = DataSource(parse_location(location))
        if not (name := name.strip() or (source.stem if source.path else "")):
            raise click.BadParameter(f"name the table that {source} holds, as in orders=SOURCE.")
        if name in locations:
            raise click.BadParameter(f"two tables are named {name!r}. Name one, as in NAME=FILE.")
        locations[name] = location
    return locations


def _parse_queries(ctx: click.Context, param: click.Parameter, items: list[str]) -> dict[str, str]:
    """By table name, which is '' for DATA."""
    matches = ((_NAMED_QUERY.fullmatch(item), item) for item in items)
    queries = {match[1] if match else "": match[2] if match else item for match, item in matches}
    if len(queries) < len(items):
        raise click.BadParameter("a table has two queries. Name each, as in NAME=SQL.")
    return queries


data_argument = click.argument("data", type=parse_location)
related_option = make_option(
    "--related",
    "[NAME=]SOURCE",
    "A related table, such as each customer's orders. NAME defaults to the file's name, and in a "
    "database it names the table.",
    multiple=True,
    callback=_parse_related,
)
reading_options = combine_options(
    make_option(
        "--query",
        "[NAME=]SQL",
        "The rows to read from a database, or the name of a table, a sheet or a file in a zip. "
        "NAME is a related table, or 'test'.",
        multiple=True,
        callback=_parse_queries,
    ),
    make_option(
        "--encoding", "NAME", "Of text that is not UTF-8, such as cp1250.", _parse_encoding
    ),
    make_option(
        "--decimal", None, "A CSV's decimal separator, if it is ambiguous.", make_choice(".", ",")
    ),
)
max_rows_option = make_option(
    "--max-rows",
    "N",
    "Of a longer table, hold the rare rows and a weighted sample of the others. Default: "
    "2,000,000, or as many as fit in memory.",
    click.IntRange(100),
)
input_options = combine_options(related_option, reading_options)


def build_inputs(params: dict[str, Any], location: str) -> Inputs:
    """`location` is that of DATA."""
    locations = {"": location, **params.get("related", {})}
    if params.get("test"):
        locations.setdefault(TEST_NAME, params["test"])
    if list(locations.values()).count(STANDARD_INPUT) > 1:
        raise click.UsageError("Only one table can be read from standard input.")
    queries = dict(params["query"])
    if unknown := queries.keys() - locations.keys():
        raise click.UsageError(f"--query names {min(unknown)!r}, which is no related table.")
    unqueried = [name for name in locations if is_url(locations[name]) and name not in queries]
    if "" in queries and not is_url(location) and len(unqueried) == 1:
        queries[unqueried[0]] = queries.pop("")  # It is meant for the only database.
    sources = {
        name: DataSource(text, queries.get(name), params["encoding"], params["decimal"], name)
        for name, text in locations.items()
    }
    related = {name: sources[name] for name in params.get("related", {})}
    test = sources[TEST_NAME] if params.get("test") else None
    return Inputs(sources[""], related, test, params.get("max_rows"))
