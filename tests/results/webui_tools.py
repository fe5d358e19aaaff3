"""A tool file as Open WebUI's users write them."""


class Tools:
    async def look_up(self, __event_emitter__) -> str:
        """Look something up."""
        await __event_emitter__({"type": "status", "data": {"description": "Searching"}})
        await __event_emitter__({"type": "status", "data": {"description": "x", "hidden": True}})
        source = {"name": "Handbook", "url": "https://wiki.example/handbook"}
        data = {"document": ["Text"], "metadata": [{"source": "Handbook"}], "source": source}
        await __event_emitter__({"type": "citation", "data": data})
        return "found"
