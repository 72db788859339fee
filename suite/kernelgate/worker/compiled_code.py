"""Names the machine code that numba has made in this process, or has read from its cache."""

import gc
import os
import re
import sys

from kernelgate.worker import scheduling
from kernelgate.worker.idle_threads import idle_lines
from kernelgate.worker.protocol import Expose, Exposed, Symbol

# numba spells a character that C++ names cannot hold as its UTF-8 bytes, such as `_3c` for `<`.
_ESCAPED = re.compile(r"_3c(?=\w+_3e$)|_3e$|_[c-f][0-9a-f](?:_[89ab][0-9a-f])+")


def expose(request: Expose) -> Exposed:
    scheduling.allow_tracing_by(request.tracer_pid)
    if "numba.core.registry" not in sys.modules:
        return Exposed(os.getpid(), idle_lines=idle_lines())
    codegen = sys.modules["numba.core.registry"].cpu_target.target_context.codegen()
    # The engine knows every function, also those that no dispatcher holds, such as overloads.
    engine = codegen._engine
    symbols = [
        Symbol(engine.get_function_address(mangled), mangled, *demangle(mangled))
        for mangled in sorted(engine._defined_symbols)
    ]
    assembly = _assembly(codegen, request.assembly) if request.assembly else {}
    return Exposed(
        os.getpid(), [symbol for symbol in symbols if symbol.address], assembly, idle_lines()
    )


def demangle(symbol: str) -> tuple[str, str]:
    """Return the qualified name and the file of a symbol's Python function, if it has one."""
    parts = name_parts(symbol.removeprefix("cfunc.").removeprefix("_ZN"))
    if parts[:1] == ["cpython"]:  # the wrapper that unboxes the arguments
        del parts[0]
    for count in reversed(range(1, len(parts))):
        if file := getattr(sys.modules.get(".".join(parts[:count])), "__file__", None):
            return ".".join(parts[count:]), file
    # The name of a parallel loop holds an address.
    return re.sub(r"_0x[0-9a-f]+", "", ".".join(parts[1:])) or symbol, ""


def name_parts(mangled: str) -> list[str]:
    """Read the names at the start of `mangled`, each of which follows its length."""
    parts = []
    while length := re.match(r"\d+", mangled):
        end = length.end() + int(length[0])
        parts.append(_ESCAPED.sub(_unescape, mangled[length.end() : end]))
        mangled = mangled[end:]
    return parts


def _unescape(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("_", "")).decode(errors="replace")


def _assembly(codegen: object, symbols: list[str]) -> dict[str, str]:
    """Translate the optimised modules again, since cached code keeps those but has no listing."""
    library_class = sys.modules["numba.core.codegen"].JITCodeLibrary
    gc.unfreeze()  # a suite may have frozen them, and they would not be listed
    libraries = [
        value for value in gc.get_objects() if type(value) is library_class and value._finalized
    ]
    modules = [library._get_module_for_linking() for library in libraries]
    defined = [
        {function.name for function in module.functions if not function.is_declaration}
        for module in modules
    ]
    listings = {}
    for symbol in symbols:
        # Callers hold copies of it. The smallest module is its own.
        holders = [index for index, names in enumerate(defined) if symbol in names]
        if holders:
            module = modules[min(holders, key=lambda index: len(defined[index]))]
            text = vars(codegen)["_tm"].emit_assembly(module.clone())
            body = rf'^"?_?{re.escape(symbol)}"?:.*?\n(.*?)^\.?Lfunc_end'
            listings[symbol] = found[1] if (found := re.search(body, text, re.M | re.S)) else ""
    return listings
