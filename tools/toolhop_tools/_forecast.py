"""What a weather service gives, whichever it is."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from toolhop_tools._places import Location, Place

HOURS_PER_PERIOD = 3


@dataclass(frozen=True)
class Conditions:
    """The weather at one time. Services leave out what they do not know."""

    celsius: float | None
    sky: str
    wind: float | None
    """In metres per second."""


Period = tuple[datetime, Conditions]
"""The time on the place's clocks, without a zone. Where that is not certain, it has an offset."""


class Provider(Protocol):
    @property
    def credit(self) -> list[str]:
        """Lines that the data's licence wants beside it."""

    async def locate(self, location: Location) -> Place | None: ...

    async def current(self, place: Place) -> Conditions: ...

    async def forecast(self, place: Place, periods: int) -> list[Period]: ...
