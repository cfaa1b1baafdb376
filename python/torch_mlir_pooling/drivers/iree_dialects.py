"""Reading IR that holds ops of IREE's own dialects, such as the globals that iree-turbine writes.

torch-mlir does not know these dialects. It can carry their ops along in MLIR's generic form, but
only IREE can parse their custom syntax.
"""

import re
import subprocess

from ..errors import InputError
from ..extras import require

# An op's name stands at the start of a line, or after the names of its results.
_CUSTOM_OP = re.compile(rb"(?m)^[ \t]*(?:%[^=\n]*=[ \t]*)?(?:util|flow|stream|hal)\.[a-z]")
# Bytecode lists its dialects among strings that each end in a zero byte.
_IN_BYTECODE = re.compile(rb"(?s)ML\xefR.*\0util\0")
_STANDARD_INPUT = b"<stdin>"


def in_generic_form(data: bytes, name: str) -> bytes:
    """The module of the file `name`, in a form that parses where unknown dialects are allowed."""
    if not (_IN_BYTECODE.match(data) or _CUSTOM_OP.search(data)):
        return data
    require("iree.compiler", f"reading the IREE ops in '{name}'")
    from iree.compiler.tools.binaries import find_tool

    command = [find_tool("iree-opt"), "--mlir-print-op-generic", "--mlir-print-debuginfo"]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").replace(_STANDARD_INPUT.decode(), name)
        raise InputError(f"IREE cannot parse '{name}':\n{complaint.rstrip()}")
    escaped = b"".join(b"\\%02X" % byte for byte in name.encode(errors="surrogateescape"))
    return done.stdout.replace(b'loc("%s":' % _STANDARD_INPUT, b'loc("%s":' % escaped)
