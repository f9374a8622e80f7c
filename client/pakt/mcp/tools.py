"""Functions as MCP tools.

The package's own MCPServer drops arguments that it does not know, so a misspelt stop would open a position
without one. These tools refuse them, and give every error the same JSON shape.
"""

import inspect
import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from mcp.server.mcpserver.utilities.func_metadata import UntitledJsonSchema
from mcp_types import CallToolResult, TextContent, Tool, ToolAnnotations
from pydantic import create_model

from pakt.inputs import Strict, validate
from pakt.mcp import portable
from pakt_proto.faults import Code, Fault, invalid

Json = dict[str, Any]
Handler = TypeVar("Handler", bound=Callable[..., Json])


def hints(
    *, read_only: bool = False, destructive: bool = False, idempotent: bool = False, open_world: bool = True
) -> ToolAnnotations:
    return ToolAnnotations(
        read_only_hint=read_only,
        destructive_hint=destructive,
        idempotent_hint=idempotent or read_only,
        open_world_hint=open_world,
    )


READS = hints(read_only=True)
# Moves money, or gives out a signature that can.
TRADES = hints(destructive=True)


class Failure(Exception):
    """A tool error with a body of its own, such as a refusal. A Fault is a tool error too."""

    def __init__(self, body: Json) -> None:
        self.body = body


class _Entry(NamedTuple):
    tool: Tool
    arguments: type[Strict]
    handler: Callable[..., Json]


class ToolServer:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._writes_running, self._idle = 0, threading.Condition()

    def tool(
        self, annotations: ToolAnnotations, *, schema: Json | None = None
    ) -> Callable[[Handler], Handler]:
        """The function gives the name, the description and the arguments. It runs in a worker thread.

        `schema` is published in place of the one that its parameters imply.
        """

        def add(handler: Handler) -> Handler:
            fields: Json = {
                name: (each.annotation, ... if each.default is each.empty else each.default)
                for name, each in inspect.signature(handler, eval_str=True).parameters.items()
            }
            arguments = create_model(handler.__name__, __base__=Strict, **fields)
            published = schema or arguments.model_json_schema(schema_generator=UntitledJsonSchema)
            tool = Tool(
                name=handler.__name__,
                description=inspect.getdoc(handler),
                input_schema=portable.schema(
                    {key: value for key, value in published.items() if key != "title"}
                ),
                annotations=annotations,
            )
            self._entries[tool.name] = _Entry(tool, arguments, handler)
            return handler

        return add

    @property
    def tools(self) -> list[Tool]:
        return [entry.tool for entry in self._entries.values()]

    def finish(self) -> None:
        """Waits for the writes under way, so that no fill is left without its stop."""
        with self._idle:
            self._idle.wait_for(lambda: not self._writes_running)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._idle:
            self._writes_running += 1
        try:
            yield
        finally:
            with self._idle:
                self._writes_running -= 1
                self._idle.notify_all()

    def call(self, name: str, arguments: Json) -> CallToolResult:
        try:
            if name not in self._entries:
                raise invalid(f"there is no tool named {name}")
            entry = self._entries[name]
            is_write = not (entry.tool.annotations and entry.tool.annotations.read_only_hint)
            arguments = portable.straightened(arguments, entry.tool.input_schema)
            with self._writing() if is_write else nullcontext():
                return _result(entry.handler(**dict(validate(entry.arguments, arguments))))
        except Failure as failure:
            return _result(failure.body, is_error=True)
        except Fault as fault:
            return _fault(fault)
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", name)
            message = f"{name} failed with {type(error).__name__}: check what it did before calling it again"
            return _fault(Fault(Code.INTERNAL, message))


def _fault(fault: Fault) -> CallToolResult:
    return _result({"error": fault.to_json()}, is_error=True)


def _result(body: Json, *, is_error: bool = False) -> CallToolResult:
    body = portable.result(body)
    content = TextContent(type="text", text=json.dumps(body, ensure_ascii=False, separators=(",", ":")))
    return CallToolResult(content=[content], structured_content=body, is_error=is_error)
