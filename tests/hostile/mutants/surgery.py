"""Changing the product's code in this process. There is no putting it back.

A target is found by a phrase or a name anywhere in the enclave and the services, so it may move between modules.
The client repeats some of their phrases, so it is searched apart, by `within=CLIENT`.
"""

import ast
import inspect
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType

_SERVICES = ("pakt_enclave", "pakt_attestor", "pakt_proto", "pakt_host", "pakt_service")
CLIENT = ("pakt",)


class StaleMutant(Exception):
    """The source has changed, and the mutant must follow it."""


@cache
def _sources(packages):
    """By module name. It holds the edits made so far."""
    sources = {}
    for package in packages:
        directory = Path(find_spec(package).origin).parent
        for path in directory.rglob("*.py"):
            parts = path.relative_to(directory.parent).with_suffix("").parts
            sources[".".join(parts).removesuffix(".__init__")] = path.read_text()
    return sources


def rewrite(old, new, within=_SERVICES):
    """Replaces a piece of source, which must occur once, inside a function."""
    sources = _sources(within)
    found = [name for name, source in sources.items() for _ in range(source.count(old))]
    name = _only(found, f'pieces of source that read "{old}"')
    _install(sources, name, sources[name].replace(old, new))


def never_refuse(*phrases, within=_SERVICES):
    """Makes false each `if` whose own statements hold one of the phrases."""
    sources = _sources(within)
    for phrase in phrases:
        found = [
            (name, node.test)
            for name, source in sources.items()
            if phrase in source
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.If) and _says(node, phrase)
        ]
        name, test = _only(found, f'refusals that say "{phrase}"')
        lines = sources[name].encode().splitlines(keepends=True)
        start = len(b"".join(lines[: test.lineno - 1])) + test.col_offset
        end = len(b"".join(lines[: test.end_lineno - 1])) + test.end_col_offset
        source = b"".join(lines)
        edited = source[:start] + b"False and (" + source[start:end] + b")" + source[end:]
        _install(sources, name, edited.decode())


def wrap(name, replacement):
    """`name` is a function's or `Class.method`. `replacement` gets the original before its arguments."""
    definition = f"def {name.rpartition('.')[2]}("
    modules = [import_module(module) for module, text in _sources(_SERVICES).items() if definition in text]
    found = [each for module in modules for each in _functions(module) if each.__qualname__ == name]
    function = _only(found, f"functions named {name}")
    original = FunctionType(
        function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    if function.__closure__:
        raise StaleMutant(f"{name} has become a closure")

    def forward(*arguments, _original=None, _replacement=None, **options):
        return _replacement(_original, *arguments, **options)

    # The function object stays, so every name that it was imported under leads here.
    function.__code__, function.__defaults__ = forward.__code__, None
    function.__kwdefaults__ = {"_original": original, "_replacement": replacement}


def set_constant(name, value):
    """Wherever the enclave has it."""
    modules = [module for key, module in sys.modules.items() if key.startswith("pakt_enclave.")]
    holders = [module for module in modules if hasattr(module, name)]
    if not holders:
        raise StaleMutant(f"the enclave has no constant {name}")
    for module in holders:
        setattr(module, name, value)


def _only(found, what):
    if len(found) != 1:
        raise StaleMutant(f"there are {len(found)} {what}, not one")
    return found[0]


def _says(branch, phrase):
    simple = [statement for statement in branch.body if not hasattr(statement, "body")]
    return any(phrase in ast.unparse(statement) for statement in simple)


def _functions(module):
    """Those defined at its top level or in its classes."""
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    members = [member for owner in (module, *classes) for member in vars(owner).values()]
    found = {
        inspect.unwrap(each.fget if isinstance(each, property) else each)
        for each in members
        if _is_code(each)
    }
    return [
        each for each in found if inspect.isfunction(each) and each.__code__.co_filename == module.__file__
    ]


def _is_code(member):
    return isinstance(member, FunctionType | property | classmethod | staticmethod)


def _compiled(source, file):
    """Each function's code, by its qualified name."""
    found, waiting = {}, [compile(source, file, "exec")]
    while waiting:
        inner = [each for each in waiting.pop().co_consts if isinstance(each, CodeType)]
        found |= {each.co_qualname: each for each in inner}
        waiting += inner
    return found


def _install(sources, name, source):
    module = import_module(name)
    file = module.__file__
    before, after = _compiled(sources[name], file), _compiled(source, file)
    changed = [
        function
        for function in _functions(module)
        if "<" not in (qualname := function.__code__.co_qualname) and before[qualname] != after[qualname]
    ]
    if not changed:
        raise StaleMutant(f"the edit of {name} changes no function")
    for function in changed:
        function.__code__ = after[function.__code__.co_qualname]
    sources[name] = source
