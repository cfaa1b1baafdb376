"""The entry point."""

import re
import signal
import sys
from collections.abc import Sequence

from ...backends.files import open_output
from ...errors import PoolingError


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
            with open_output(name) as file:
                file.write(output)
        return 0 if succeeded else 1
    except (PoolingError, re.error) as error:
        # A reader that has had enough, such as `head`, is not worth a message.
        if not isinstance(error.__context__, BrokenPipeError):
            print(f"torch-mlir-pooling-opt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGINT, handler)
