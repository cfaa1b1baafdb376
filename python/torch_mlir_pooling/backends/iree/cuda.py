"""Two repairs to how IREE 3.14 uses NVIDIA's driver."""

import ctypes
import importlib.resources
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

_WANTED = "libcuda.so"


def expose_driver() -> None:
    """IREE looks only for libcuda.so, but the driver alone may install only libcuda.so.1.

    The alias has the first name and links the second, so once it is loaded IREE finds it.
    """
    try:
        ctypes.CDLL(_WANTED)
    except OSError:
        # With no driver at all, IREE reports that.
        with suppress(OSError):
            ctypes.CDLL(str(importlib.resources.files(__package__) / "libcuda_alias.so"))


def current_context() -> Callable[[], AbstractContextManager[None]]:
    """IREE makes its context current only on the thread that opens the device: call this there.

    The result lends that context to any thread, and gives the thread its own back afterwards.
    """
    driver, context = ctypes.CDLL(_WANTED), ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))

    @contextmanager
    def access() -> Iterator[None]:
        driver.cuCtxPushCurrent_v2(context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    return access
