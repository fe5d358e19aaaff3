"""Read a config file's YAML into plain values, with the line of each and variables expanded."""

import json
import re
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from toolhop.config import placeholders
from toolhop.config.expansion import OPENCODE_REFERENCE, Expander, has_bare_reference
from toolhop.config.json_comments import yaml_parser
from toolhop.config.pasted import PASTED, SERVERS, top_level
from toolhop.errors import KeyPath, Problem
from toolhop.json_data import Json
from toolhop.surrogates import repair_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep."

STANDARD_TAG = "tag:yaml.org,2002:"
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
STRAY_COMMENT = re.compile(r"""\s/[/*]|^//.*\s|^/\*(.*\s|.*\*/["'])""")
COMMENT_HINT = 'Comments start with "#". "//" and "/* */" work only in a block that is all JSON.'
TOML_TABLE = re.compile(r"(?m)^\[\[?mcp_servers\b")
TOML_HINT = (
    "this is TOML, and the file is YAML. In place of [mcp_servers.NAME], write "
    'mcpServers: {NAME: {command: "…", args: ["…"], env: {KEY: "…"}}}, or {url: "…"} for NAME.'
)
HINTS = {
    r"\xa0": "Replace the no-break space in or before this line with a plain one.",
    r"```": "Remove the ``` lines.",
    r"(?m)(^|\s)/[/*]": COMMENT_HINT,
    r"[\[{,]\s*(\w+: )?\$\{": 'Inside [ ] or { }, put "${NAME}" in quotes.',
    r"[\[,\s]\*": 'Put a glob that starts with "*" in quotes.',
    r"(?m)\},\s*$": 'If this is a part of a JSON file, remove the comma after its last "}".',
    r"(?m)^ *\t": "Indent with spaces, not tabs.",
}


class UnreadableConfig(Exception):
    """An error that stops the parsing, so that no other problem can be reported."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    """A parsed config file: its values, the line of each, and the problems found in parsing."""

    data: Json = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)
    """The values of a file that is a list, in place of `data`."""
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    written: dict[KeyPath, tuple[str, str]] = field(default_factory=dict)
    """For values that use variables: the text as expanded, and as written."""
    secret_files: dict[Path, str] = field(default_factory=dict)


def parse(text: str, folder: Path) -> Document:
    """Parse a config. The paths of secret files are relative to `folder`."""
    if table := TOML_TABLE.search(text):
        raise UnreadableConfig(text.count("\n", 0, table.start()) + 1, TOML_HINT)
    root = _compose(text)
    builder = _Builder(folder)
    if isinstance(root, MappingNode):
        builder.document.data = builder.value(root, ())
    elif root is not None and root.tag != f"{STANDARD_TAG}null":
        raise UnreadableConfig(_line(root), 'expected settings such as "port: 8081".')
    return builder.document


def parse_list(text: str) -> Document:
    """Parse a file that holds a list of data, in which `${NAME}` is plain text."""
    root = _compose(text)
    builder = _DataBuilder(Path())
    if isinstance(root, SequenceNode):
        builder.document.items = builder.value(root, ())
    elif root is not None and root.tag != f"{STANDARD_TAG}null":
        raise UnreadableConfig(_line(root), 'expected a list. Begin each entry with "- ".')
    return builder.document


def _compose(text: str) -> Any:
    try:
        try:
            return yaml_parser().compose(text)
        except MarkedYAMLError:
            # A JSON block pasted among YAML keys is valid once it is the value of a key.
            keyed = re.sub(r"(?m)^\{", f"{PASTED}: {{", text)
            return yaml_parser().compose(keyed)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UnreadableConfig(line, "a control character is not allowed here.") from None
    except RecursionError:
        raise UnreadableConfig(0, TOO_DEEP) from None
    except (ValueError, OverflowError, AssertionError, KeyError):
        raise UnreadableConfig(0, "not valid YAML: a bad \\U escape or %YAML line.") from None


def _syntax_error(error: MarkedYAMLError, text: str) -> UnreadableConfig:
    """Reword the parser's error, since it quotes the line, which may hold a secret."""
    line = error.problem_mark.line
    problem = re.sub(r"(alias|handle) .*", r"\1", error.problem)
    if error.context_mark and error.context_mark.line < line:
        problem += f", {error.context} from line {error.context_mark.line + 1}"
    # The parser often notices a fault only on the next line.
    nearby = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
    hint = next((hint for pattern, hint in HINTS.items() if re.search(pattern, nearby)), "")
    return UnreadableConfig(line + 1, f"not valid YAML: {problem}. {hint}".rstrip())


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _refuse_stray_comments(collection: Node) -> None:
    """In brackets, YAML reads a JSON comment as text, and joins the next line to it."""
    is_mapping = isinstance(collection, MappingNode)
    for node in chain(*collection.value) if is_mapping else collection.value:
        if isinstance(node, ScalarNode) and not node.style and STRAY_COMMENT.search(node.value):
            raise UnreadableConfig(_line(node), f"{COMMENT_HINT} Put other text in quotes.")


def _is_untyped(key: KeyPath) -> bool:
    match key:
        case ("settings", *_) | ("keys" | "groups", _, "settings", *_):
            return True
        case ("overrides", _, "arguments", *_) | ("models", _, "sampling", *_):
            return True
    return False


def _text(node: Node) -> str:
    """Pasted JSON may escape an emoji as a surrogate pair, which YAML does not join."""
    return repair_text(str(node.value))


class _Builder:
    """Turns YAML nodes into a `Document`, and counts them against the size limits."""

    def __init__(self, folder: Path) -> None:
        self._expander = Expander(folder)
        self.document = Document(secret_files=self._expander.secret_files)
        self._values = 0
        self._characters = 0

    def value(self, node: Node, key: KeyPath, depth: int = 0) -> Any:
        self._count(node, depth)
        if not str(node.tag).startswith(STANDARD_TAG):
            self._problem(key, 'a value that starts with "!" needs quotes.')
        if getattr(node, "flow_style", False):
            _refuse_stray_comments(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, SequenceNode):
            self.document.lines |= {(*key, i): _line(item) for i, item in enumerate(node.value)}
            return [self.value(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        return self._scalar(node, key)

    def _count(self, node: Node, depth: int) -> None:
        """An alias counts in full at each use, or a few lines could stand for gigabytes."""
        self._values += 1
        self._characters += len(node.value)
        if depth > MAX_DEPTH:
            raise UnreadableConfig(_line(node), TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > 4 * MAX_BYTES:
            limits = f"{MAX_VALUES:,} values or {4 * MAX_BYTES >> 20} MiB"
            raise UnreadableConfig(
                _line(node), f"more than {limits}, counting each use of an alias."
            )

    def _mapping(self, node: Node, key: KeyPath, depth: int) -> Json:
        inherited: Json = {}
        own: Json = {}
        for name_node, item in node.value if key else top_level(node):
            if not isinstance(name_node, ScalarNode):
                raise UnreadableConfig(_line(name_node), "expected a name before the colon.")
            self._count(name_node, depth)
            name = _text(name_node)
            if name_node.tag == f"{STANDARD_TAG}merge":
                inherited |= self._merged(item, key, depth)
                continue
            if key and "${caller:" in name:
                self._problem(key, "${caller:…} can stand in a value, but not in a name.")
            if name in own:
                first = self.document.lines[*key, name]
                self._problem((*key, name), f"given twice; the first is on line {first}.")
            self.document.lines[*key, name] = _line(name_node)
            own[name] = self.value(item, (*key, name), depth)
        return inherited | own

    def _merged(self, node: Node, key: KeyPath, depth: int) -> Json:
        merged: Json = {}
        for base in reversed(node.value) if isinstance(node, SequenceNode) else [node]:
            if not isinstance(base, MappingNode):
                raise UnreadableConfig(_line(node), '"<<" takes a mapping or a list of mappings.')
            merged |= self.value(base, key, depth)
        return merged

    def _scalar(self, node: Node, key: KeyPath) -> Any:
        text, kind = _text(node), str(node.tag).removeprefix(STANDARD_TAG)
        if kind == "null":
            # Commenting out the last allowed tool must not allow them all.
            if len(key) == 3 and key[0] in ("keys", "models") and key[2] in ("tools", "models"):
                self._problem(key, 'is blank. Write [] for none, or ["*"] for all.')
            return None
        if kind == "bool":
            return text.lower() == "true"
        # Numbers stay text until pydantic converts them, so that a key 0123 or a version 1.10 keeps
        # its spelling. Where settings have no declared type, they are converted here.
        if kind in ("int", "float") and _is_untyped(key) and NUMBER.fullmatch(text):
            return json.loads(text)
        references = self._in_our_syntax(text, key) if key[:1] == (SERVERS,) else text
        expanded = self._expander.expand(references, lambda why: self._problem(key, why))
        for name in sorted(placeholders.fields_in(expanded)):
            if why := placeholders.why_misplaced(name, key):
                self._problem(key, why)
        if expanded != text:
            self.document.written[key] = (expanded, text)
        return expanded

    def _in_our_syntax(self, text: str, key: KeyPath) -> str:
        """Translate or refuse the ways in which other MCP clients refer to a variable."""
        if key[2:3] != ("args",) and has_bare_reference(text):  # In `args`, a shell may expand it.
            self._problem(key, "write ${NAME}, as $NAME is not expanded.")
        return OPENCODE_REFERENCE.sub("$", text)

    def _problem(self, key: KeyPath, message: str) -> None:
        self.document.problems.append((key, message))


class _DataBuilder(_Builder):
    def _scalar(self, node: Node, key: KeyPath) -> Any:
        text, kind = _text(node), str(node.tag).removeprefix(STANDARD_TAG)
        if kind in ("null", "bool"):
            return super()._scalar(node, key)
        # A number that would lose its spelling, such as 0123 or 1.10, stays text.
        is_number = kind in ("int", "float") and NUMBER.fullmatch(text)
        return json.loads(text) if is_number and str(json.loads(text)) == text else text
