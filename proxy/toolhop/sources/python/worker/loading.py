"""Loads a worker's files, and explains why one does not load."""

import importlib
import traceback
from contextlib import suppress
from pathlib import Path

from toolhop.api import ToolError
from toolhop.errors import SetupError
from toolhop.sources.python.discovery import notes_of
from toolhop.sources.python.frameworks.found import FoundTools, Runnable
from toolhop.sources.python.frameworks.selection import offer_of
from toolhop.sources.python.installed import is_module
from toolhop.sources.python.messages import Load, Loaded, LoadedFile, ToolKey
from toolhop.sources.python.results import plain_text
from toolhop.sources.python.worker import modules
from toolhop.sources.python.worker.hooks import hooks_of, literals_in
from toolhop.sources.python.worker.missing_packages import advice_for


async def load(request: Load, functions: dict[ToolKey, Runnable]) -> Loaded:
    """Import the files, and add their tools to `functions`."""
    modules.code_by_path.update(request.code_by_path)
    modules.accept_typed_dicts()
    files = {}
    for file in map(Path, request.files):
        files[str(file)] = loaded = LoadedFile([], [])
        settings = request.settings.get(file.stem, {})
        try:
            module = (
                importlib.import_module(file.stem) if is_module(file) else modules.import_file(file)
            )
        except BaseException as error:
            raise _error_in_file(file, error) from None
        try:
            if request.as_hooks:
                offer = FoundTools([*hooks_of(module, file)])
                loaded.literals = literals_in(modules.code_by_path[str(file)])
            else:
                offer = await offer_of(module, settings)
            functions |= {(file.stem, each.description.name): each for each in offer.tools}
            loaded.tools = [each.description for each in offer.tools]
            loaded.notes = [*(notes_of(module, settings) if offer.tools else ()), *offer.notes]
        except ToolError as error:
            loaded.bad_settings = message_of(error)
        except SetupError:
            raise
        except BaseException as error:
            raise _error_in_file(file, error) from None
    return Loaded(files, modules.code_by_path)


def message_of(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and (lines := _own_lines(error)):
        return f"{error}. {advice_for(error.name, [file for file, _ in lines])}"
    with suppress(Exception):  # Its `__str__` is the tool's code too.
        return plain_text(error)
    return ""


def _error_in_file(file: Path, error: BaseException) -> SetupError:
    """Describe an error at the innermost line of the user's own code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    place, cause = file.stem if is_module(file) else str(file), message_of(error)
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        place, cause = f"{error.filename}, line {error.lineno}", error.msg
    elif lines := _own_lines(error):
        place = "{}, line {}".format(*lines[-1])
    return SetupError(f"{place}: {type(error).__name__}: {cause}")


def _own_lines(error: BaseException) -> list[tuple[str, int]]:
    """The files and lines of a traceback that are in the user's folder, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = ((frame.f_code.co_filename, line) for frame, line in frames)
    return [(file, line) for file, line in lines if file in modules.code_by_path]
