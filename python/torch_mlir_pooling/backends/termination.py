"""Cleaning up when the process is told to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class _Terminated(BaseException):
    pass


@contextlib.contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Within this, SIGTERM and SIGHUP run each `finally` before they end the process.

    A signal that the program handles or ignores is left to it. Only the main thread can do this.
    """
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [signal.SIGTERM, signal.SIGHUP] if is_main else []
    fatal = [number for number in fatal if signal.getsignal(number) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        # A second signal must not cut the cleaning short.
        if len(received) == 1:
            raise _Terminated

    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
