"""Collecting the errors of many files, so that one run reports them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cupdisc.errors import InputError

MAX_REPORTED_ERRORS = 30


class CombinedInputError(InputError):
    """Several input errors. The message lists the first `MAX_REPORTED_ERRORS` distinct ones.

    Attributes:
        errors: all of them.
    """

    def __init__(self, errors: Sequence[InputError]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        lines = sorted(set(map(str, self.errors)))
        remainder = [f"and {len(lines) - MAX_REPORTED_ERRORS} more"] if len(lines) > MAX_REPORTED_ERRORS else []
        heading = f"nothing was written, because of {len(lines)} problem{'s' * (len(lines) > 1)}:"
        return "\n  ".join([heading, *lines[:MAX_REPORTED_ERRORS], *remainder])


class ErrorCollector(list[InputError]):
    """Errors that each name a file and a cause."""

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Append the block's `InputError` instead of propagating it."""
        try:
            yield
        except InputError as error:
            # The frames of its traceback, and of its cause's, would keep the decoded pixels in memory.
            error.__cause__ = error.__context__ = None
            self.append(error.with_traceback(None))

    def raise_if_any(self) -> None:
        """Raise a `CombinedInputError` if any error was collected."""
        if self:
            raise CombinedInputError(list(self))
