"""LangGraph's checkpointer and store. Each thread is a session, and so is each subject's long-term memory."""

import casstore

with casstore.needs_extra("langgraph", "CasstoreSaver"):
    from .intake import import_threads
    from .saver import CasstoreSaver
    from .store import CasstoreStore

__all__ = ["CasstoreSaver", "CasstoreStore", "import_threads"]
