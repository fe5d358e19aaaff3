"""An MCP server that reports progress. It also loads as a tool file."""

import asyncio

from mcp.server.mcpserver import Context, MCPServer

mcp = MCPServer("steps")


@mcp.tool()
async def steps(ctx: Context) -> str:
    """Count."""
    await ctx.report_progress(1, 2, "Reading")
    await asyncio.sleep(0.1)
    return "counted"


if __name__ == "__main__":
    mcp.run()
