"""Offloading for LangChain's `create_agent`, and so for deepagents."""

import casstore

with casstore.needs_extra("langchain", "OffloadMiddleware"):
    from .middleware import OffloadMiddleware

__all__ = ["OffloadMiddleware"]
