"""What a tool file may import. Everything else in this package is private."""

from toolhop.api import Call, Context, File, Image, Source, ToolError, ToolResult, tool
from toolhop.caller import Caller
from toolhop.fair_share import FairShare, QueueFull

__all__ = [
    "Call",
    "Caller",
    "Context",
    "FairShare",
    "File",
    "Image",
    "QueueFull",
    "Source",
    "ToolError",
    "ToolResult",
    "tool",
]
