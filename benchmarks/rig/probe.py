"""A tool file with the one tool that the scripted model calls."""

LINE = "A line of the file on this case, fifty bytes long\n"


async def probe(case: str, kilobytes: int = 0) -> str:
    """Look up a case."""
    return f"TOOL_RESULT for {case}\n" + LINE * (kilobytes * 1000 // len(LINE))
