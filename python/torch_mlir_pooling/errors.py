"""The exceptions that the package raises."""


class PoolingError(Exception):
    """Base of every error that the package reports."""


class InvalidPoolingError(PoolingError, ValueError):
    """The arguments or operands of a pooling break one of its rules."""

    def about(self, op: str) -> str:
        return f"'{op}' op is invalid: {self}"


class UnsupportedPoolingError(PoolingError, NotImplementedError):
    """The pooling is valid, but cannot be lowered."""

    def about(self, op: str) -> str:
        return f"'{op}' op is not lowered: {self}"


class InputError(PoolingError, ValueError):
    """A model, an option or a tensor is not what the callee takes."""


class CompilationError(PoolingError, RuntimeError):
    """A stage of the toolchain refused the program."""


class ExecutionError(PoolingError, RuntimeError):
    """A check in compiled code failed."""


class MissingExtraError(PoolingError, ImportError):
    """An optional dependency is not installed."""
