"""Edits that keep an input's shape, so that it gets past the outer parser. Each takes a Random first."""

import json
from copy import deepcopy

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError

_EDGES = [0, 1, 2, 10, 11, 50, 187, 255, 256, 10**4, 10**6, 110_000, 10**8, 10**18]
_EDGES += [2**bits + step for bits in (16, 31, 32, 53, 63, 64) for step in (-1, 0)]
_WORDS = [
    "",
    " ",
    "0",
    "00",
    "0.0",
    "1",
    "1.",
    ".5",
    "-1",
    "+1",
    "1e3",
    "1e-9",
    "1e999999999",
    "1_000",
    "NaN",
]
_WORDS += ["Infinity", "0.00000001", "0.000000001", "9" * 30, "9" * 5000, "1\n", "١٢", "²", "\0", "\x1b[2J"]
_WORDS += [
    "0x",
    "0x" + "00" * 20,
    "0x" + "ab" * 20,
    "0x" + "aB" * 20,
    "0x" + "ab" * 16,
    "any",
    "İ",
    "é" * 700,
]
# Text that json.dumps never writes.
_RAW_JSON = ["1e400", "-0", "1.0", "NaN", "9" * 5000, "[" * 2000 + "]" * 2000, '{"a":1,"a":2}', '"\\ud800"']
_RAW_MARK = "<raw>"
_RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}


def number(random, old):
    step = random.choice((1, 1, 1000, 100_000))
    edge = random.choice(_EDGES)
    return random.choice((edge, edge, old + step, old - step, old * 2, old * 10, old // 2, old // 10, -old))


def text(random, old):
    if old and random.random() < 0.6:
        at = random.randrange(len(old))
        return old[:at] + random.choice(["", ".", *"0123456789aF", old[at] * 2]) + old[at + 1 :]
    return random.choice([*_WORDS, old.upper(), old + "0", old * 2])


def raw(random, old):
    at, size = random.randrange(len(old) + 1), random.choice((1, 1, 2, 4, 8, 32))
    edge = random.choice(_EDGES).to_bytes(32, "big")[-size:]
    new = random.choice((edge, edge[::-1], random.randbytes(size)))
    match random.randrange(10):
        case 0:
            return old[:at]
        case 1:
            return old[:at] + old[at + size :]
        case 2:
            return old[:at] + random.choice((new, old[at : at + size])) + old[at:]
        case 3 | 4 if at < len(old):
            return old[:at] + bytes([old[at] ^ 1 << random.randrange(8)]) + old[at + 1 :]
    return old[:at] + new[: len(old) - at] + old[at + size :]


def _places(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _places(container[key])


def in_json(random, old, other):
    """Changes one value, or takes one from `other`, another input."""
    try:
        root, donor = [json.loads(old)], [json.loads(other)]
        places, spares = list(_places(root)), list(_places(donor))
    except (ValueError, RecursionError):
        return raw(random, old)
    parent, key = random.choice(places)
    value = parent[key]
    namesakes = [
        each for each in spares if each[1] == key or (isinstance(key, int) and isinstance(each[1], int))
    ]
    source, name = random.choice(namesakes if namesakes and random.random() < 0.8 else spares)
    spare = source[name]
    match random.randrange(12), value:
        case 0, _ if parent is not root:
            del parent[key]
        case 1, _:
            parent[key] = random.choice((None, True, [], {}, [value], 0.5, 1e300, str(value), 1, _RAW_MARK))
        case 2, _:
            parent[key] = _RAW_MARK
        case 3 | 4, _:
            parent[key] = spare
        case _, bool():
            parent[key] = not value
        case _, int():
            parent[key] = number(random, value)
        case _, str():
            parent[key] = text(random, value)
        case _, list():
            value += [deepcopy(random.choice([spare, *value]))] * random.choice((1, 1, 1, 10))
            random.shuffle(value)
        case _, dict():
            source, name = random.choice(spares)
            items = [*value.items(), (str(name), source[name])][: len(value) + random.randrange(2)]
            parent[key] = dict(random.sample(items, len(items)))
        case _:
            parent[key] = spare
    return json.dumps(root[0]).replace(f'"{_RAW_MARK}"', random.choice(_RAW_JSON)).encode()


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for child in value if field.is_repeated else [value]:
                yield from _messages(child)


def in_protobuf(random, kind, old, inner=None):
    """Changes one field. `inner` has, by field name, the edit for a field that holds a format of its own."""
    inner = inner or {}
    try:
        root = kind.FromString(old)
    except (DecodeError, UnicodeDecodeError):
        return raw(random, old)
    fields = [(message, field) for message in _messages(root) for field in message.DESCRIPTOR.fields]
    is_set = [field in dict(message.ListFields()) for message, field in fields]
    weights = [
        1 + 4 * used + 20 * (used and field.name in inner)
        for used, (_, field) in zip(is_set, fields, strict=True)
    ]
    [(message, field)] = random.choices(fields, weights)
    value, edit = getattr(message, field.name), inner.get(field.name)
    if random.random() < 0.03:
        message.MergeFromString(b"\xf8\x07\x01")  # field 127, which no message has
    elif random.random() < 0.05 or (field.message_type and field.message_type.GetOptions().map_entry):
        message.ClearField(field.name)
    elif field.is_repeated:
        _edit_list(random, field, value, edit)
    elif field.message_type:
        value.SetInParent()
    else:
        setattr(message, field.name, _scalar(random, field, value, edit))
    return root.SerializeToString()


def _edit_list(random, field, items, edit):
    if not items:
        items.add() if field.message_type else items.append(_scalar(random, field, None, edit))
        return
    at, roll = random.randrange(len(items)), random.random()
    if not field.message_type and roll < 0.9:
        items[at] = _scalar(random, field, items[at], edit)
    elif random.random() < 0.4:
        del items[at]
    else:
        items.append(items[at])


def _scalar(random, field, old, edit):
    if field.type == Field.TYPE_BYTES:
        return (edit or raw)(random, old or b"")
    if field.type == Field.TYPE_STRING:
        return (
            edit(random, (old or "").encode()).decode(errors="replace") if edit else text(random, old or "")
        )
    if field.type == Field.TYPE_BOOL:
        return not old
    if field.enum_type:
        return random.randrange(len(field.enum_type.values) + 1)
    low, high = _RANGES[field.cpp_type]
    return min(high, max(low, number(random, old or 0)))


def in_list(random, parts, edit):
    """Edits one part, such as a frame or a line, or else drops, repeats or moves it."""
    parts, at = list(parts), random.randrange(len(parts))
    match random.randrange(12):
        case 0:
            del parts[at]
        case 1:
            parts.insert(random.randrange(len(parts) + 1), parts[at])
        case 2:
            parts.insert(random.randrange(len(parts)), parts.pop(at))
        case _:
            parts[at] = edit(parts[at])
    return parts
