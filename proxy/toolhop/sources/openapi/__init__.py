"""The operations of OpenAPI 3 and Swagger 2 services, as tools."""

from toolhop.sources.openapi.source import OpenApiSource

__all__ = ["OpenApiSource"]
