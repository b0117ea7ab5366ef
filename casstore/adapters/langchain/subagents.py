"""Handing middleware down to deepagents' subagents.

deepagents compiles them without their parent's middleware, and offers no hook to add any. So its `task` tool
is made again, from the specs that the first one holds.
"""

import inspect
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import BaseTool

_Middleware = AgentMiddleware[Any, Any, Any]


def launcher_of(tool: BaseTool | None) -> Callable[..., Any] | None:
    """The function behind a tool, if it is the one that starts deepagents' subagents."""
    function = getattr(tool, "func", None)
    return function if getattr(function, "__module__", "") == "deepagents.middleware.subagents" else None


def handing_down(tool: BaseTool, middleware: _Middleware) -> BaseTool | None:
    """A tool like this one, whose subagents have the middleware. None if it is not made as expected."""
    from deepagents.middleware import SubAgentMiddleware

    held = _variables_of(launcher_of(tool), {})
    if not held.keys() >= {"subagents_by_name", "private_state_keys", "state_schema"}:
        return None
    (remade,) = SubAgentMiddleware(
        backend=None,  # type: ignore[arg-type]  # The specs' own middleware has it.
        subagents=[_with(spec, middleware) for spec in held["subagents_by_name"].values()],
        task_description=tool.description,
        private_state_keys=held["private_state_keys"],
        state_schema=held["state_schema"],
    ).tools
    return tool.model_copy(update={name: getattr(remade, name) for name in ("func", "coroutine")})


def _with(spec: Any, middleware: _Middleware) -> Any:
    """It goes inside the filesystem's middleware, which would move a large result to a file unredacted."""
    from deepagents.middleware import FilesystemMiddleware

    stack = list(spec.get("middleware", ()))
    if "runnable" in spec or any(each.name == middleware.name for each in stack):
        return spec
    after = [at for at, each in enumerate(stack, 1) if isinstance(each, FilesystemMiddleware)]
    stack.insert(max(after, default=0), middleware)
    return {**spec, "middleware": stack}


def _variables_of(function: object, found: dict[str, Any]) -> dict[str, Any]:
    """What a function closes over, and what the functions among those do."""
    if inspect.isfunction(function):
        for name, value in inspect.getclosurevars(function).nonlocals.items():
            if name not in found:
                found[name] = value
                _variables_of(value, found)
    return found
