"""Memory and offloading for the OpenAI Agents SDK."""

import casstore

with casstore.needs_extra("openai-agents", "casstore.adapters.openai_agents"):
    from .guardrails import offload_tools
    from .session import CasstoreSession

__all__ = ["CasstoreSession", "offload_tools"]
