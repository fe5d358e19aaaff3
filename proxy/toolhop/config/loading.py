"""Build the config from flags, variables and the file, and say where each problem is."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from toolhop.config.document import MAX_BYTES, Document, UnreadableConfig, parse
from toolhop.config.problems import dotted, new_problems, problems_error
from toolhop.config.settings import Config, section_in
from toolhop.errors import BadSettings, KeyPath, Problem, SetupError
from toolhop.json_data import Json

DEFAULT_FILE = Path("toolhop.yaml")
FILE_VARIABLE = "TOOLHOP_CONFIG"


def load_config(path: Path | None, flags: Mapping[str, Any]) -> Config:
    """Flags override variables, which override the file. A flag that is `None` was not given."""
    return _Layers(path, flags).config()


def explain(error: BadSettings, path: Path | None, flags: Mapping[str, Any]) -> SetupError:
    """Trace problems that were found after `load_config` to their lines, flags and variables."""
    return _Layers(path, flags).report(error.problems)


def config_path(path: Path | None) -> Path | None:
    """The file that `load_config` reads, if any."""
    if path is None and os.environ.get(FILE_VARIABLE):
        return Path(os.environ[FILE_VARIABLE])
    return path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def variables() -> dict[str, tuple[str, ...]]:
    """Each `TOOLHOP_*` variable with its setting. Mappings such as `keys` have no variable."""
    keys: list[tuple[str, ...]] = []
    for name, field in Config.model_fields.items():
        container = get_origin(field.annotation)
        if container not in (dict, tuple) and (section := section_in(field.annotation)):
            keys += [(name, inner) for inner in section.model_fields]
        elif container is not dict:
            keys.append((name,))
    return {"_".join(("toolhop", *key)).upper(): key for key in keys}


class _Layers:
    """The file's values with variables and flags laid over them, and where each came from."""

    def __init__(self, path: Path | None, flags: Mapping[str, Any]) -> None:
        self._path = config_path(path)
        self._folder = self._path.absolute().parent if self._path else Path.cwd()
        in_folder = partial(parse, folder=self._folder)
        self._document = read_document(self._path, in_folder) if self._path else Document()
        self._overridden: dict[KeyPath, str] = {}
        for override, key, value in _overrides(flags):
            self._overridden[key] = override
            _assign(self._document.data, key, value)

    def config(self) -> Config:
        problems = [each for each in self._document.problems if not self._overridden_by(each[0])]
        context = {
            "folder": self._folder,
            "secret_files": self._document.secret_files,
            "overridden": {key[0] for key in self._overridden},
        }
        try:
            config = Config.model_validate(self._document.data, context=context)
        except ValidationError as error:
            raise self.report(problems + new_problems(error, problems)) from None
        if problems:
            raise self.report(problems)
        return config

    def report(self, problems: list[Problem]) -> SetupError:
        located = sorted((self._locate(*problem) for problem in problems), key=lambda each: each[0])
        all_in_file = all(line for line, _ in located)
        in_file = "" if all_in_file else f"{self._path} "
        lines = [f"{in_file}line {line}, {text}" if line else text for line, text in located]
        return problems_error(str(self._path) if all_in_file else "The configuration", lines)

    def _overridden_by(self, key: KeyPath) -> str | None:
        return self._overridden.get(key[:1]) or self._overridden.get(key[:2])

    def _locate(self, key: KeyPath, message: str) -> tuple[int, str]:
        """A problem's line, or 0 where it has none, and its text."""
        if override := self._overridden_by(key):
            return 0, f"{override}: {message}"
        lines = self._document.lines
        # A single value may be written for a list, and then its index is not in the file.
        found: KeyPath = ()
        for part in key:
            if (*found, part) in lines or not isinstance(part, int):
                found = (*found, part)
        known = next((found[:n] for n in range(len(found), 0, -1) if found[:n] in lines), ())
        if known in self._document.written:  # A variable's value may be a secret.
            expanded, written = self._document.written[known]
            message = message.replace(expanded, written) if expanded else message
        if known == ("upstream",) and isinstance(self._document.data["upstream"], str):
            found = known  # It stands for `upstream.url`, a name that the file does not have.
        return lines.get(known, 0), f"{dotted(found)}: {message}" if found else message


def read_document(path: Path, parse: Callable[[str], Document]) -> Document:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UnreadableConfig(0, f"it is larger than {MAX_BYTES >> 20} MiB.")
        return parse(text)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"Cannot read {path}: it is not UTF-8. Save it as UTF-8.") from None
    except UnreadableConfig as error:
        where = f"line {error.line}: " if error.line else ""
        raise problems_error(str(path), [f"{where}{error}"]) from None


def _overrides(flags: Mapping[str, Any]) -> Iterator[tuple[str, tuple[str, ...], Any]]:
    for name, key in variables().items():
        value = os.environ.get(name, "").strip()
        # Kubernetes sets TOOLHOP_PORT=tcp://... in every pod beside a service called toolhop.
        if value and not (key == ("port",) and value.startswith("tcp://")):
            yield name, key, _split(key, value)
    for name, flag in flags.items():
        if flag is not None:
            yield f"--{name.replace('_', '-')}", (name,), _split((name,), flag)


def _split(key: tuple[str, ...], value: Any) -> Any:
    annotation: Any = Config
    for name in key:
        annotation = (section_in(annotation) or Config).model_fields[name].annotation
    if get_origin(annotation) is not tuple:
        return value
    text = value if isinstance(value, str) else ",".join(value)
    return [] if text == "none" else [item.strip() for item in text.split(",") if item.strip()]


def _assign(data: Json, key: tuple[str, ...], value: Any) -> None:
    name, *inner = key
    if not inner:
        data[name] = value
        return
    section = data.get(name)
    if not isinstance(section, dict):  # Left out, or a switch, as in `memory: false`.
        section = {} if section is None else {"enabled": section}
    data[name] = section | {inner[0]: value}
