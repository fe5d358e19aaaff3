"""The settings. `toolhop.config.loading` reads them from flags, variables and the file."""

from toolhop.config.settings import (
    AuditConfig,
    Config,
    GroupConfig,
    KeyConfig,
    McpServerConfig,
    MemoryConfig,
    ModelConfig,
    OidcConfig,
    OpenApiConfig,
    OverrideConfig,
    Section,
    TraceLevel,
    UpstreamConfig,
)
from toolhop.config.values import BUILT_IN_PACKAGE, PERIODS, built_in_sources

__all__ = [
    "BUILT_IN_PACKAGE",
    "PERIODS",
    "AuditConfig",
    "Config",
    "GroupConfig",
    "KeyConfig",
    "McpServerConfig",
    "MemoryConfig",
    "ModelConfig",
    "OidcConfig",
    "OpenApiConfig",
    "OverrideConfig",
    "Section",
    "TraceLevel",
    "UpstreamConfig",
    "built_in_sources",
]
