"""A guess at a count of tokens, for where no model server has given one."""

import math

BYTES_PER_TOKEN = 4


def tokens_in(size: int) -> int:
    return math.ceil(size / BYTES_PER_TOKEN)
