"""The OpenAPI 3.1 document, from the protobuf descriptors and the drafting routes' models."""

import json
from importlib.metadata import version
from typing import Any, get_args

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from pydantic.json_schema import models_json_schema

from pakt_api import routes
from pakt_api.drafting_models import OPERATIONS, Json
from pakt_proto.faults import Code, Retry

_SCHEMAS = "#/components/schemas/"
_SCALARS: dict[int, Json] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    FieldDescriptor.CPPTYPE_INT64: {"type": "string", "pattern": "^-?[0-9]+$"},
    FieldDescriptor.CPPTYPE_UINT64: {"type": "string", "pattern": "^[0-9]+$"},
}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message", "retry"],
            "properties": {
                "code": {"type": "string", "enum": list(Code)},
                "message": {"type": "string"},
                "retry": {"type": "string", "enum": get_args(Retry)},
                "retry_after_ms": {"type": "integer", "format": "int64"},
            },
        }
    },
}


def encoded() -> bytes:
    return json.dumps(document()).encode()


def document() -> Json:
    models: Any = [(model, "validation") for operation in OPERATIONS.values() for model in operation]
    schemas: Json = models_json_schema(models, ref_template=_SCHEMAS + "{model}")[1]["$defs"]
    schemas["ErrorResponse"] = _ERROR
    paths = {}
    for path, name in routes.DRAFTING.items():
        request, response = (_reference(model.__name__) for model in OPERATIONS[name])
        paths[path] = _operation("drafting", name, request, response)
    for tag, rpcs in (
        ("preparation", routes.PREPARATION),
        ("host", routes.HOST),
        ("witness", routes.WITNESS),
    ):
        for path, rpc in rpcs.items():
            request, response = _message(rpc.input_type, schemas), _message(rpc.output_type, schemas)
            paths[path] = _operation(tag, rpc.name, request, response)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Pakt",
            "version": version("pakt"),
            "description": "Nothing vouches for this API. Recompute what you sign, and verify each receipt.",
        },
        # The token is optional: some calls need none.
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(tag: str, name: str, request: Json, response: Json) -> Json:
    return {
        "post": {
            "operationId": name,
            "tags": [tag],
            "requestBody": {"required": True, **_content(request)},
            "responses": {
                "200": {"description": "The answer", **_content(response)},
                "default": {"description": "A fault", **_content(_reference("ErrorResponse"))},
            },
        }
    }


def _message(message: Descriptor, schemas: Json) -> Json:
    """A reference to it. It is added to `schemas`, with all that it holds."""
    if message.full_name == "google.protobuf.Struct":
        return {"type": "object", "additionalProperties": True}
    name = message.full_name.removeprefix("pakt.v1.")
    if name not in schemas:
        schema: Json = {"type": "object"}
        schemas[name] = schema  # Before its fields, which may refer to it.
        schema["properties"] = {field.name: _field(field, schemas) for field in message.fields}
        choices = [
            [field.name for field in oneof.fields] for oneof in message.oneofs if len(oneof.fields) > 1
        ]
        if choices:
            schema["description"] = " ".join(f"At most one of {', '.join(names)}." for names in choices)
    return _reference(name)


def _field(field: Any, schemas: Json) -> Json:
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = _field(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": values}
    if field.message_type:
        schema = _message(field.message_type, schemas)
    elif field.enum_type:
        name = field.enum_type.full_name.removeprefix("pakt.v1.")
        schemas[name] = {"type": "string", "enum": [value.name for value in field.enum_type.values]}
        schema = _reference(name)
    elif field.type == FieldDescriptor.TYPE_BYTES:
        schema = {"type": "string", "format": "byte", "contentEncoding": "base64"}
    else:
        schema = _SCALARS[field.cpp_type]
    return {"type": "array", "items": schema} if field.is_repeated else schema


def _reference(name: str) -> Json:
    return {"$ref": _SCHEMAS + name}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
