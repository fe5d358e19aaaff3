"""Hooks that change nothing, so that only the cost of running them is measured."""

from toolhop import Call, Context, ToolResult


def before_call(call: Call, ctx: Context) -> None:
    pass


def after_call(call: Call, result: ToolResult, ctx: Context) -> ToolResult:
    return result
