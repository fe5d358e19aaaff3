"""Hooks that keep one group from one tool, and put a mark into every turn."""

import secrets

import toolhop


def before_call(call, ctx):
    if call.name == "reused" and "red" in ctx.caller.groups:
        raise toolhop.ToolError("Not for the red group.")


def before_turn(text, ctx):
    return f"[hook {secrets.token_hex(4)} as nobody]"
