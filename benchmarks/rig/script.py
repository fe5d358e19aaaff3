"""What a request tells the scripted model to do, and the answer that must come back."""

import re

import msgspec

TOOL_RESULT = "TOOL_RESULT"
EMBEDDED = re.compile(r"\[\[(.*)\]\]")


class Script(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str = ""
    tokens: int = 16
    rate: float = 0
    """Tokens per second. With 0, as fast as they are read."""
    padding: int = 0
    """Extra characters in each token."""
    tool: bool = False
    """Call the `probe` tool before answering."""
    result_kb: int = 0

    def question(self) -> str:
        return f"What do you make of case {self.id}? [[{msgspec.json.encode(self).decode()}]]"

    @classmethod
    def found_in(cls, text: str) -> "Script":
        match = EMBEDDED.search(text)
        return msgspec.json.decode(match[1], type=cls) if match else cls()

    @property
    def first_word(self) -> str:
        return f"Re{self.id}"

    def words(self) -> list[str]:
        # They vary, because some proxies abort a stream that repeats one chunk.
        padding = "x" * self.padding
        return [self.first_word, *(f" w{i % 100:02}{padding}" for i in range(1, self.tokens))]
