"""Console output for the `cupdisc` logger: bare messages, INFO on stdout, WARNING and above on stderr."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class ConsoleHandler(logging.StreamHandler):
    """Write each record to the current `sys.stdout` or `sys.stderr`, so that redirection is respected."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        super().emit(record)

    def flush(self) -> None:
        if not self.stream.closed:  # `logging.shutdown` also flushes, possibly after a redirection has ended
            super().flush()


@contextmanager
def log_to_console() -> Iterator[None]:
    """Show the `cupdisc` logger's records once each, then restore its configuration. Calls may be nested.

    Records do not propagate meanwhile, since a bundle's logging.conf adds a second console handler to the root logger.
    """
    logger = logging.getLogger("cupdisc")
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    logger.handlers = [ConsoleHandler(), *(handler for handler in handlers if not isinstance(handler, ConsoleHandler))]
    logger.setLevel(level or logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)
