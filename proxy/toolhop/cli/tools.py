"""`toolhop tools`: try tools without a model."""

import asyncio
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, ToolItems, configured
from toolhop.cli.output import counted, printable, remarks

if TYPE_CHECKING:
    from toolhop.api import ToolResult
    from toolhop.catalog.call import Outcome
    from toolhop.catalog.catalog import Catalog
    from toolhop.catalog.tool import Tool
    from toolhop.config import Config

NO_ACCOUNT = (
    "Not run: it acts in a person's own account, and on a toolhop with keys this command has none. "
    "Call it through the running server with your own key: in the web page, or as POST /tools/{}."
)

app = typer.Typer(help="Try tools without a model.", no_args_is_help=True)


@app.command("list")
def list_tools(
    file: ConfigFile = None,
    tools: ToolItems = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the definitions that a model gets.")
    ] = False,
) -> None:
    """List each source's state, tools and cost in tokens."""
    # What tools print must not get into output that is piped on.
    with configured(file, tools=tools) as config, redirect_stdout(sys.stderr):
        text = asyncio.run(_listing(config, as_json))
    print(printable(text))


@app.command()
def call(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The tool.")],
    arguments: Annotated[
        str, typer.Argument(metavar="JSON", help="Its arguments, as an object.")
    ] = "{}",
    file: ConfigFile = None,
    tools: ToolItems = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Where to save its files. Default: a temporary folder."
        ),
    ] = None,
) -> None:
    """Run one tool and print what a model would get."""
    with configured(file, tools=tools) as config, redirect_stdout(sys.stderr):
        outcome = asyncio.run(_call(config, name, arguments))
    result = outcome.result
    print(printable(result.text) if sys.stdout.isatty() else result.text)
    if result.files or result.images:
        _save(result, name, out or Path(tempfile.mkdtemp(prefix="toolhop-")))
    for source in result.sources:
        _remark(f"source: {source.url}")
    raise typer.Exit(0 if outcome.ok else 1)


def _save(result: "ToolResult", tool: str, folder: Path) -> None:
    from toolhop.catalog.file_cleaning import images_as_files

    for kind, files in ("image", images_as_files(result.images, tool)), ("file", result.files):
        for file in files:
            path, number = folder / file.name, 1
            try:
                folder.mkdir(parents=True, exist_ok=True)
                while path.exists():
                    path = folder / f"{(number := number + 1)}-{file.name}"
                path.write_bytes(file.data)
            except OSError as error:
                _remark(f"The tool ran, but {path} cannot be written: {error.strerror}.")
                raise typer.Exit(1) from None
            _remark(f"{kind}: {file.media_type}, {len(file.data):,} bytes, saved as {path}")


async def _listing(config: "Config", as_json: bool) -> str:
    from toolhop.catalog.toolset import definition
    from toolhop.cli.components import open_catalog

    async with open_catalog(config) as catalog:
        if not as_json:
            return "\n".join(_lines(catalog)) or "No tools are configured."
        _remark_on_problems(catalog)
        definitions = [json.loads(bytes(definition(tool))) for tool in catalog.tools.values()]
        return json.dumps(definitions, indent=2)


def _lines(catalog: "Catalog") -> Iterator[str]:
    from toolhop.catalog.toolset import estimate_tokens

    for source in catalog.sources:
        tools = [tool for tool in catalog.tools.values() if tool.source == source.name]
        state = "down" if source.problem else "ready"
        cost = f"{counted(len(tools), 'tool')}, about {estimate_tokens(tools):,} tokens"
        yield f"{source.name} ({source.kind}): {state}, {cost}"
        for tool in tools:
            yield f"  {_signature(tool)}"
            if summary := tool.description.strip().partition("\n")[0]:
                yield f"      {shorten(summary, 94, placeholder='…')}"
        yield from (f"  {remark}" for remark in remarks(source))


def _signature(tool: "Tool") -> str:
    required = tool.parameters.get("required", ())
    names = [n if n in required else f"{n}?" for n in tool.parameters.get("properties", ())]
    marks = {
        f"was {tool.listed.name}": tool.listed.name != tool.name,
        f"fixed: {', '.join(tool.fixed)}": tool.fixed,
        "asks first": tool.confirm,
    }
    shown = "".join(f" [{mark}]" for mark, applies in marks.items() if applies)
    return f"{tool.name}({', '.join(names)}){shown}"


async def _call(config: "Config", name: str, text: str) -> "Outcome":
    from toolhop.caller import Caller
    from toolhop.catalog.call import Call, Scope
    from toolhop.catalog.results import failure
    from toolhop.catalog.runner import Runner
    from toolhop.cli.components import closing, open_catalog, open_configured_store, open_hooks
    from toolhop.events import CallEvent, CallFinished
    from toolhop.sources.python.http import SharedHttp
    from toolhop.telemetry.audit import Audit
    from toolhop.telemetry.usage.recorder import UsageRecorder

    def record(event: CallEvent) -> None:
        if isinstance(event, CallFinished):
            audit.record(event)
            usage.count_call(event)

    async with (
        open_configured_store(config) as store,
        closing(Audit(store, config.audit)) as audit,
        closing(UsageRecorder(store, config.audit)) as usage,
        open_catalog(config) as catalog,
        open_hooks(config, catalog) as hooks,
        closing(SharedHttp()) as http,
        closing(Runner(config, http, [record])) as runner,
    ):
        runner.use_hooks(hooks)
        scope = Scope((await catalog.of(Caller())).select(), Caller(), "cli")
        if scope.toolset.get(name) is None:
            _remark_on_problems(catalog)
        outcome = await runner.run(call := Call(scope, name, written=text))
        if call.needs_sign_in and _requires_keys(config):
            return failure("refused", NO_ACCOUNT.format(name))
        return outcome


def _requires_keys(config: "Config") -> bool:
    from toolhop.auth.keys_required import KeysRequiredFile

    return bool(config.keys or config.oidc or KeysRequiredFile(config.store).get())


def _remark_on_problems(catalog: "Catalog") -> None:
    for source in catalog.sources:
        if source.problem:
            _remark(f"{source.name} is down: {source.problem}")


def _remark(text: str) -> None:
    print(printable(text), file=sys.stderr)
