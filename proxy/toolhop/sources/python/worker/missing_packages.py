"""Says what to add to a tool file that imports a package which is not installed."""

import ast
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from toolhop.sources.python.header import CLOSING, OPENING, read_header
from toolhop.sources.python.package_names import PACKAGES
from toolhop.sources.python.worker import modules


def advice_for(module: str, files: list[str]) -> str:
    """`files` led to the failed import. The first is the tool file, and the rest its helpers."""
    missing, name = module.partition(".")[0], Path(files[0]).name
    if missing == "open_webui":
        return "This file uses Open WebUI's own code, which works only inside Open WebUI."
    if module.startswith("mcp.server.fastmcp"):
        return f'Put "mcp<2" in `dependencies`, in a `{OPENING}` header at the top of {name}.'
    if missing in (modules.PACKAGE, "toolhop", *sys.stdlib_module_names) or find_spec(missing):
        return "Check the name, and the version of the package that should hold it."
    with suppress(ValueError):
        if read_header(modules.code_by_path[files[0]]) is not None:
            return f'Add "{PACKAGES.get(missing, missing)}" to `dependencies` at the top of {name}.'
    if b"\nclass Tools" in modules.code_by_path[files[0]]:
        package = PACKAGES.get(missing, missing)
        return f"Add {package} to the line `requirements:` in the docstring at the top of {name}."
    # With a header, the file loses sight of toolhop's packages, so it must name those too.
    imported = {missing, *(each for file in files for each in _libraries(file))}
    packages = json.dumps(sorted({*map(_package, imported)}))
    return f"Add this at the top of {name}:\n{OPENING}\n# dependencies = {packages}\n{CLOSING}"


def _libraries(file: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(modules.code_by_path[file])):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        for top in (name.partition(".")[0] for name in names):
            is_own = top != Path(file).stem and modules.is_sibling(top)
            if not (is_own or top == "toolhop" or top in sys.stdlib_module_names):
                yield top


def _package(module: str) -> str:
    from importlib.metadata import packages_distributions

    installed = packages_distributions().get(module) if find_spec(module) else None
    return installed[0].lower() if installed else PACKAGES.get(module, module)
