"""Writing a file so that it is either complete or untouched."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

FilePath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: FilePath, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a file for writing, so that it changes only once the `with` block has ended without error.

    Ctrl-C, a full disk or any other exception leaves the old file as it was, and no new one.

    Parameters
    ----------
    path : str or path
        The file to write.
    mode : {"wb", "w"}, default "wb"
        Whether to write bytes or text.
    **options
        Passed to `open`, such as `encoding`.

    Yields
    ------
    file
        The open file.

    Examples
    --------
    >>> with atomic_write("note.txt", "w", encoding="utf-8") as file:
    ...     print("done", file=file)
    >>> Path("note.txt").read_text().strip()
    'done'
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, mode, **options) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))  # write through a link, as `open` does
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".normnet-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, mode.replace("w", "x"), **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        with open(draft, "rb+") as written:  # reopened, since the caller's writer may have closed it
            os.fsync(written.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, os.fspath(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
