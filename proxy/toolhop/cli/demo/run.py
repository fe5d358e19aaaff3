"""Runs the demo: gets the model, starts both servers, asks a question and waits for Ctrl-C."""

import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from toolhop.cli.chat.client import Chat
from toolhop.cli.chat.screen import show_reply
from toolhop.cli.demo.cache import console
from toolhop.cli.demo.model import GRANITE, get_model
from toolhop.cli.demo.program import get_program
from toolhop.cli.demo.servers import Server, free_port, run_llama, run_server
from toolhop.cli.owner_link import owner_link_path
from toolhop.config import Config

QUESTION = "what's the weather like in London?"
TOOLHOP = (sys.executable, "-P", "-m", "toolhop")
WEATHER_SECONDS = 20
STORE = "toolhop.db"


def run_demo(name: str | None, port: int, made_up_weather: bool) -> None:
    name = name or GRANITE
    model = get_model(name)
    program = get_program()
    _exit_on_signals()
    # With any randomness, a model this small often misses its tools.
    flags = ["--alias", model.stem, *(["--temp", "0"] if name == GRANITE else [])]
    # llama-server lets any web page call it, unless it has a key.
    key = secrets.token_hex(16)
    with TemporaryDirectory(prefix="toolhop-demo-") as temporary:
        folder = Path(temporary)
        real, weather_note = _weather(folder, made_up_weather)
        console.print(f"Starting {program} with {model.name}")
        env = {**os.environ, "LLAMA_API_KEY": key}
        with (
            run_llama(program, model, flags, logs=folder, env=env) as llama,
            _run_toolhop(folder, {"url": llama.url, "api_key": key}, real, port) as proxy,
        ):
            typer.echo(f"\n> {QUESTION}\n")
            show_reply(Chat(proxy.url, model=model.stem).ask(QUESTION))
            typer.secho(weather_note, bold=True)
            owner_path = owner_link_path(Config(store=str(folder / STORE)))
            _print_next_steps(proxy, model.stem, owner_path)
            while True:
                llama.check_alive()
                proxy.check_alive()
                time.sleep(0.5)


def _exit_on_signals() -> None:
    """Raise SystemExit on a signal, so that the servers are stopped and the folder is removed."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signals.append(signal.SIGHUP)
    for number in signals:
        signal.signal(number, lambda *_: sys.exit(0))


def _weather(folder: Path, made_up: bool) -> tuple[bool, str]:
    """Decide whether the weather is real, and what to tell the user about it."""
    invented = "This weather is made up: it is 22°C everywhere"
    if made_up:
        return False, f"{invented}."
    console.print("Checking the weather service")
    if not has_real_weather(_write_config(folder, tools=["weather"])):
        return False, f"{invented}, because the weather service did not answer."
    if os.environ.get("OWM_API_KEY", "").strip():
        return True, "This is real weather, from OpenWeather."
    return True, "This is real weather, from Open-Meteo, whose free API is for non-commercial use."


def has_real_weather(config: Path) -> bool:
    call = ["tools", "call", "get_current_weather", '{"location": "London,GB"}', "-c", str(config)]
    try:
        subprocess.run(
            [*TOOLHOP, *call],
            env=_env_without_settings(),
            capture_output=True,
            timeout=WEATHER_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return False
    return True


@contextmanager
def _run_toolhop(
    folder: Path, upstream: dict[str, str], real_weather: bool, preferred_port: int
) -> Iterator[Server]:
    port = free_port(preferred_port)
    if preferred_port not in (0, port):
        console.print(f"Port {preferred_port} is taken; using {port}")
    console.print("Starting toolhop")
    tools = ["clock", "weather" if real_weather else "demo_weather", "python"]
    command = [*TOOLHOP, "serve", "-c", str(_write_config(folder, upstream=upstream, tools=tools))]
    with run_server(
        "toolhop", command, port=port, logs=folder, env=_env_without_settings()
    ) as server:
        yield server


def _write_config(folder: Path, **settings: object) -> Path:
    path = folder / "toolhop.yaml"
    path.write_text(json.dumps({"store": STORE, **settings}))
    return path


def _env_without_settings() -> dict[str, str]:
    """The user's own `TOOLHOP_*` variables would override the demo's config."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOOLHOP_")}


def _print_next_steps(proxy: Server, model: str, owner_path: str) -> None:
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    }
    curl = ["curl", f"{proxy.url}/chat/completions", "-H", "Content-Type: application/json"]
    lines = [
        "",
        "toolhop is running. From another terminal, try:",
        "",
        f"  {shlex.join([*curl, '-d', json.dumps(body)])}",
        "",
        f"Web page:         {proxy.origin}/",
        *([f"Traces:           {proxy.origin}{owner_path} (works once)"] if owner_path else []),
        f"OpenAI base URL:  {proxy.url}",
        f"Terminal chat:    {shlex.quote(sys.argv[0])} chat --url {proxy.url}",
        f"Logs:             {proxy.log.parent}",
        "",
        "Press Ctrl-C to stop.",
    ]
    typer.echo("\n".join(lines))
