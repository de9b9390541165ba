"""Errors that the command line reports as one message, without a traceback."""

from __future__ import annotations

import os

ERROR_PREFIX = "cupdisc: error: "
"""What a command writes to stderr before the message of an `InputError`."""


class InputError(ValueError):
    """A file, directory or setting cannot be used. The message names it and the cause."""


class FileError(InputError):
    """An error in one file or directory. Its message is "PATH: REASON".

    Attributes:
        path: The file or directory, as the caller gave it.
        reason: The cause without the path, as the `reason` column of a table shows it.
    """

    def __init__(self, path: str | os.PathLike[str], reason: str) -> None:
        super().__init__(path, reason)  # unpickling calls the class with these arguments
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{os.fspath(self.path)}: {self.reason}"


class UnreadableFileError(FileError):
    """A photo or mask is missing, corrupt, too large, or in an unsupported format or encoding."""


class UnpairedFileError(FileError):
    """A mask has no photo, or a photo has no mask."""
