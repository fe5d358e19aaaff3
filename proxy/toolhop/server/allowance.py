"""Divides something that requests hold for long, such as memory, so that nobody gets all of it."""

from toolhop.errors import ApiError


class Allowance:
    """Counts what each holder has. A holder is a key or a forwarded person, by `Caller.share`.

    Each must leave free a fraction of what it has itself. So a lone holder gets nearly everything,
    and the more a holder has, the sooner it is refused.
    """

    def __init__(self, reserve: float) -> None:
        self.total = 0
        self._reserve = reserve
        self._held: dict[str, int] = {}

    def held(self, holder: str) -> int:
        return self._held.get(holder, 0)

    def has_room(self, holder: str, amount: int, most: float) -> bool:
        """Whether the holder may take `amount` more, if all together may hold `most`."""
        return self.total + amount + self._held.get(holder, 0) * self._reserve <= most

    def add(self, holder: str, amount: int) -> None:
        self.total += amount
        if held := self._held.pop(holder, 0) + amount:  # People come and go, so keep no zeros.
            self._held[holder] = held


def overloaded(reason: str) -> ApiError:
    return ApiError(503, f"{reason} Try again.", code="overloaded", headers={"Retry-After": "1"})
