"""The middleware: which session a call belongs to, and what happens around that call."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

import casstore
from casstore import aio

from ..langgraph import CasstoreSaver
from ..langgraph.owners import Owner, Threads
from ..offloader import MAX_BYTES, Offloader, Shown
from ..tools import TOOLS, Answer, Tool, check_max_bytes
from .results import SHAPE, answers_in, parts_of, showing
from .subagents import handing_down, launcher_of

_Result = ToolMessage | Command[Any]

_STAMP, _RUN_PREFIX = "casstore_session", "run-"

_unthreaded: ContextVar[str | None] = ContextVar("unthreaded", default=None)
"""Within a call that has no thread, the session that stands in for one. Subagents inherit it."""


class OffloadMiddleware(AgentMiddleware[Any, Any, Any]):
    """Redacts and offloads tools' results in the thread's session, and adds the tools that read them.

    `workspace` and `subject` default to those of the run's `CasstoreSaver`, if it has one. The results of
    the tools in `exclude` pass as they are.
    """

    def __init__(
        self,
        store: casstore.Store | aio.Store,
        *,
        workspace: Owner | None = None,
        subject: Owner | None = None,
        max_bytes: int = MAX_BYTES,
        exclude: Iterable[str] = (),
    ) -> None:
        if isinstance(exclude, str):
            raise casstore.ValidationError("exclude", "must be a list of tools' names")
        self._store = aio.blocking(store)
        self._workspace, self._subject = workspace, subject
        self._threads = lru_cache(16)(self._threads_beside)
        self._threads(None)  # It checks the names.
        self._max_bytes = check_max_bytes(max_bytes)
        self._excluded = frozenset(exclude)
        self._launchers = WeakKeyDictionary[Callable[..., Any], BaseTool | None]()
        self.tools = [self._bound(tool) for tool in TOOLS.values()]

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        with _session_for(request) as stamp:
            call, offloader = request.tool_call, self._offloader(request.runtime.config)
            refusal = None if call["name"] in TOOLS else offloader.refusal(call["args"])
            result = _refused(call, refusal) if refusal else handler(self._handed_down(request))
            for message in answers_in(result, call["id"]):
                shown = Shown(parts := parts_of(message))
                if self._covers(call) and not refusal:
                    shown = offloader.show(parts, SHAPE, call["name"])
                if stamp or shown.parts is not parts:
                    result = showing(result, message, shown, stamp)
            return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        with _session_for(request) as stamp:
            call, offloader = request.tool_call, self._offloader(request.runtime.config)
            refusal = None if call["name"] in TOOLS else await offloader.arefusal(call["args"])
            result = _refused(call, refusal) if refusal else await handler(self._handed_down(request))
            for message in answers_in(result, call["id"]):
                shown = Shown(parts := parts_of(message))
                if self._covers(call) and not refusal:
                    shown = await offloader.ashow(parts, SHAPE, call["name"])
                if stamp or shown.parts is not parts:
                    result = showing(result, message, shown, stamp)
            return result

    def _covers(self, call: ToolCall) -> bool:
        return call["name"] not in TOOLS and call["name"] not in self._excluded

    def _threads_beside(self, saver: CasstoreSaver | None) -> Threads:
        workspace, subject = (saver.workspace, saver.subject) if saver else ("default", "default")
        return Threads(
            self._store,
            workspace if self._workspace is None else self._workspace,
            subject if self._subject is None else self._subject,
            restores=False,
        )

    def _offloader(self, config: RunnableConfig) -> Offloader:
        configurable = config.get("configurable", {})
        if configurable.get("thread_id") is None:
            config = {**config, "configurable": configurable | {"thread_id": _unthreaded.get()}}
        saver = configurable.get(CONFIG_KEY_CHECKPOINTER)
        threads = self._threads(saver if isinstance(saver, CasstoreSaver) else None)
        return Offloader.at(self._store, lambda: threads.require(config).session, self._max_bytes)

    def _handed_down(self, request: ToolCallRequest) -> ToolCallRequest:
        """If the call starts a subagent, one that has this middleware too."""
        if not (request.tool and (launcher := launcher_of(request.tool))):
            return request
        if launcher not in self._launchers:
            self._launchers[launcher] = handing_down(request.tool, self)
        if tool := self._launchers[launcher]:
            return request.override(tool=tool)
        if request.tool.name in self._excluded:
            return request
        reason = "cannot reach this deepagents' subagents; give it to each of them, and exclude 'task'"
        raise casstore.ValidationError("middleware", reason)

    def _bound(self, tool: Tool) -> StructuredTool:
        def run(**arguments: Any) -> str:
            return _text(self._offloader(ensure_config()).answer(tool.name, arguments))

        async def arun(**arguments: Any) -> str:
            return _text(await self._offloader(ensure_config()).aanswer(tool.name, arguments))

        return StructuredTool(
            name=tool.name,
            description=tool.description,
            args_schema=tool.schema,
            func=run,
            coroutine=arun,
            handle_tool_error=True,
        )


@contextmanager
def _session_for(request: ToolCallRequest) -> Iterator[dict[str, str]]:
    """Give a conversation that has no thread a session of its own, and yield the stamp that names it.

    Every result bears the stamp, so the session lasts for as long as the host passes the messages back. The
    first calls take its name from their step, whose id is random and is shared by parallel calls.
    """
    if request.runtime.config.get("configurable", {}).get("thread_id") is not None:
        yield {}
        return
    messages = reversed(request.state.get("messages", ()))
    stamps = (str(each.response_metadata.get(_STAMP)) for each in messages if isinstance(each, ToolMessage))
    id = _unthreaded.get() or next((each for each in stamps if each.startswith(_RUN_PREFIX)), None)
    if id is None:
        assert request.runtime.execution_info
        id = _RUN_PREFIX + request.runtime.execution_info.checkpoint_id
    token = _unthreaded.set(id)
    try:
        yield {_STAMP: id}
    finally:
        _unthreaded.reset(token)


def _text(answer: Answer) -> str:
    if answer.is_error:
        raise ToolException(answer.text)
    return answer.text


def _refused(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
