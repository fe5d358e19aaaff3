"""A file of cases: what to ask, and which calls and answer to expect."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from toolhop.config.document import parse_list
from toolhop.config.loading import read_document
from toolhop.config.problems import dotted, new_problems, problems_error
from toolhop.errors import KeyPath
from toolhop.evaluation.matching import check_pattern, value_matches
from toolhop.json_data import Json
from toolhop.spelling import did_you_mean

_Text = Annotated[str, Field(min_length=1)]
_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, value: object) -> object:
        known = list(cls.model_fields)
        if not isinstance(value, dict):
            raise ValueError(f"expected a mapping with `{known[0]}`")
        for name in value:
            if name not in known:
                hint = did_you_mean(name, known) or f"Known: {', '.join(known)}."
                raise ValueError(f'unknown field "{name[:80]}". {hint}')
        return value


class ExpectedCall(_Entry):
    tool: _Text
    arguments: Annotated[Json, AfterValidator(check_pattern)] = {}
    result: str | None = None
    """What the model is told, in place of running the tool."""

    @field_validator("result", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        is_text = value is None or isinstance(value, str)
        return value if is_text else json.dumps(value, ensure_ascii=False)

    def accepts(self, arguments: Json) -> bool:
        pairs = self.arguments.items()
        return all(value_matches(value, arguments.get(name)) for name, value in pairs)


class Case(_Entry):
    ask: Annotated[tuple[_Text, ...], _OneOrMore, Field(min_length=1)]
    """The user's message in each turn."""
    calls: Annotated[tuple[ExpectedCall, ...], _OneOrMore] | None = None
    """None means that calls are not scored."""
    answer: Annotated[Any, AfterValidator(check_pattern)] = None
    name: str = ""
    system: str = ""

    @field_validator("answer")
    @classmethod
    def _is_text_if_given(cls, answer: Any) -> Any:
        return answer if answer is None else cls._is_text(answer)

    @classmethod
    def _is_text(cls, answer: Any) -> Any:
        match answer:
            case [_, *_]:
                for item in answer:
                    cls._is_text(item)
            case {"one_of": choices} if len(answer) == 1:
                cls._is_text(choices)
            case {"regex": _} if len(answer) == 1:
                pass
            case _ if type(answer) not in (str, int, float) or not str(answer).strip():
                raise ValueError("expected text, a list of texts, `one_of` or `regex`")
        return answer

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.calls is None and self.answer is None:
            raise ValueError("give `calls` or `answer`. For no call, write `calls: []`")
        return self

    @property
    def title(self) -> str:
        return self.name or " / ".join(self.ask)


def read_cases(path: Path) -> list[Case]:
    """Raise a `SetupError` that lists every problem in the file, each with its line."""
    document = read_document(path, parse_list)
    problems, cases = document.problems, []
    try:
        cases = TypeAdapter(list[Case]).validate_python(document.items)
    except ValidationError as error:
        problems = problems + new_problems(error, [])
    if problems:
        located = sorted(_locate(document.lines, key, message) for key, message in problems)
        raise problems_error(str(path), [f"line {line}, {text}" for line, text in located])
    if not cases:
        raise problems_error(str(path), ['it has no cases. Begin each with "- ask:".'])
    return cases


def _locate(lines: dict[KeyPath, int], key: KeyPath, message: str) -> tuple[int, str]:
    line = next(lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in lines)
    field = dotted(tuple(part for part in key if isinstance(part, str)))
    return line, f"{field or 'case'}: {message.replace('?.', '?')}"
