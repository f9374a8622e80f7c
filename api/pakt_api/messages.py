"""Protobuf messages in the standard JSON mapping, under their fields' own names."""

import json
from typing import Any

from google.protobuf import descriptor_pool, json_format
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.nesting import load_json
from pakt_proto.rpc import services  # noqa: F401  A worker finds their messages by name.
from pakt_proto.v1 import preparation_service_pb2  # noqa: F401

# A full batch has about 1,300. Parsing costs by the value, far more than by the byte.
MAX_VALUES = 10_000
_MAX_DEPTH = 32


def read_object(body: bytes) -> dict[str, Any]:
    if body.count(b",") >= MAX_VALUES:
        raise invalid(f"the body has over {MAX_VALUES} values")
    try:
        document = load_json(body, strict=True, max_depth=_MAX_DEPTH)
    except ValueError as error:
        raise invalid(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise invalid("the body must be a JSON object")
    return document


def read_message(name: str, body: bytes) -> Any:
    try:
        return json_format.ParseDict(read_object(body), _class_of(name)())
    except json_format.ParseError as error:
        # Its later lines list every field.
        raise invalid(str(error).partition("\n")[0]) from None


def write_message(message: Message, **more_fields: Any) -> bytes:
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return json.dumps(fields | more_fields).encode()


def json_to_wire(name: str, body: bytes) -> bytes:
    encoded: bytes = read_message(name, body).SerializeToString()
    return encoded


def wire_to_json(name: str, encoded: bytes) -> bytes:
    try:
        return write_message(_class_of(name).FromString(encoded))
    except DecodeError:
        raise Fault(Code.UNAVAILABLE, f"the answer is not a valid {name}") from None


def _class_of(name: str) -> type[Message]:
    return GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(name))
