"""What a key has used up, and the rule by which it may use more. valkey.lua has the same rule."""

from msgspec import Struct

DAY = 86400
LEASE_SECONDS = 30
"""How long the requests of a process that has gone silent count as in progress."""


class Claim(Struct, gc=False):
    """What one process reports and asks for a key, and the key's limits. A limit of 0 is none."""

    key: str
    wanted: int = 0
    """Requests that wait to be admitted."""
    busy: int = 0
    """All that the process has in progress, so that a claim makes up for any that was lost."""
    tokens: int = 0
    """Spent since its last claim."""
    rate: int = 0
    period: float = 0
    concurrent: int = 0
    daily_tokens: int = 0
    lease: float = LEASE_SECONDS


class Grant(Struct, gc=False):
    admitted: int
    tokens: int
    """Spent on this UTC day."""
    requests: int
    """Admitted in this period, which begins with its first request."""
    age: float
    """Seconds since then."""


class Usage(Struct):
    day: int = 0
    tokens: int = 0
    began: float = 0
    requests: int = 0
    processes: dict[str, tuple[int, float]] = {}
    """Each one's requests in progress, and the end of their lease."""

    def grant(self, process: str, claim: Claim, now: float) -> Grant:
        if (day := int(now // DAY)) != self.day:
            self.day, self.tokens = day, 0
        self.tokens += claim.tokens
        if not self.requests or now >= self.began + claim.period:
            self.began, self.requests = now, 0
        self.processes = {p: v for p, v in self.processes.items() if p != process and v[1] > now}

        room = 0 if 0 < claim.daily_tokens <= self.tokens else claim.wanted
        if claim.rate:
            room = min(room, claim.rate - self.requests)
        if claim.concurrent:
            others = sum(busy for busy, _ in self.processes.values())
            room = min(room, claim.concurrent - claim.busy - others)
        admitted = max(room, 0)

        self.requests += admitted
        if busy := claim.busy + admitted:
            self.processes[process] = busy, now + claim.lease
        return Grant(admitted, self.tokens, self.requests, now - self.began)
