"""A hook that adds a line to every turn, which then has to be stored."""

from toolhop import Context


def before_turn(text: str, ctx: Context) -> str:
    return "The office is closed on Fridays."
