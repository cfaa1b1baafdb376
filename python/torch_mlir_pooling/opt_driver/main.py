"""The entry point."""

import signal
import sys
from collections.abc import Sequence

from ..errors import PoolingError
from ..toolchain.files import replacing


def main(argv: Sequence[str] | None = None) -> int:
    # Raised while MLIR calls back into Python, a KeyboardInterrupt would end in a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        # Loading MLIR takes long enough for Ctrl-C to arrive during it.
        from .arguments import Arguments
        from .job import Job

        given = Arguments(sys.argv[1:] if argv is None else argv)
        output, succeeded = (given.answer, True) if given.answer else Job(given).run()
        signal.signal(signal.SIGINT, handler)  # From here on it must clean up a half-written file.
        if (name := given.get("o", "-")) == "-" or succeeded:
            with open(1, "wb", closefd=False) if name == "-" else replacing(name) as file:
                file.write(output)
        return 0 if succeeded else 1
    except (PoolingError, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"torch-mlir-pooling-opt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGINT, handler)
