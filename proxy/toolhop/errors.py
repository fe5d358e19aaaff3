"""Every error that toolhop reports, by whose fault it is.

SetupError              the owner's: a bad config or tool file. Printed without a traceback.
    BadSettings         the same, by setting, so that each can be traced to its line
StoreError              the store's. Whoever catches it decides whether to go on without.
    TooLargeToStore     it works, but these entries exceed its whole size limit
        NoRoomToPin     the same, for the entries that one writer protects from eviction
    WrongEncryptionKey  it works, but its sign-ins cannot be read with this key
ApiError                ends a request. Each dialect renders it in its own shape.
    BadRequest          the client's
    TooLarge            the client's: the request is past a stated limit
    StoreUnavailable    the request cannot be served without the store, which is failing
    UpstreamError       the model server's
        UpstreamDown    it is unreachable, loading or gone mid-reply; another might serve
        ContextOverflow the prompt does not fit

A tool's failure is none of these: it is a result for the model (`toolhop.ToolError`).
"""

KeyPath = tuple[str | int, ...]
"""The path to a value in the config, such as `("keys", "alice", "tools", 0)`."""
Problem = tuple[KeyPath, str]


class SetupError(Exception):
    pass


class BadSettings(SetupError):
    def __init__(self, problems: list[Problem]) -> None:
        lines = (f"{'.'.join(map(str, path))}: {message}" for path, message in problems)
        super().__init__("\n".join(lines))
        self.problems = problems


class StoreError(Exception):
    pass


class TooLargeToStore(StoreError):
    pass


class NoRoomToPin(TooLargeToStore):
    """The writer has as much protected from eviction as the store allows."""


class WrongEncryptionKey(StoreError):
    """The key is missing, or is not the one that the store's encrypted entries need."""


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.headers = headers or {}


class BadRequest(ApiError):
    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(400, message, code="invalid_request", param=param)


class TooLarge(ApiError):
    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(413, message, code="request_too_large", param=param)


class StoreUnavailable(ApiError):
    def __init__(self) -> None:
        message = "toolhop's store is failing, and this request needs it. Try again in a moment."
        super().__init__(503, message, code="store_unavailable", headers={"Retry-After": "1"})


class UpstreamError(ApiError):
    pass


class UpstreamDown(UpstreamError):
    pass


class ContextOverflow(UpstreamError):
    def __init__(self, message: str, prompt_tokens: int = 0, context_tokens: int = 0) -> None:
        super().__init__(400, message, code="context_length_exceeded", param="messages")
        self.prompt_tokens = prompt_tokens
        self.context_tokens = context_tokens
