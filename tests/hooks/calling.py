async def post(proxy, tool, headers=None, /, **arguments):
    """Call a tool over HTTP. Return its value, or its error's message."""
    async with proxy.http.post(f"/tools/{tool}", json=arguments, headers=headers) as response:
        body = await response.json()
    return body if response.status == 200 else body["error"]["message"]
