"""The files that a command is given, checked before any long work."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def reading(path: Path, notes: Sequence[str]) -> Iterator[Path]:
    """A file that opens twice, even for a pipe. Errors gain its name, and the `notes` on how it was read."""
    is_stdin = str(path) == "-"
    with ExitStack() as stack:
        readable = path
        if is_stdin or not path.is_file():
            source = sys.stdin.buffer if is_stdin else stack.enter_context(open(path, "rb"))
            readable = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with open(readable, "wb") as copy:
                shutil.copyfileobj(source, copy)
        try:
            yield readable
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise  # the system's own errors name their file, which may be an output
            context = f" ({' '.join(notes)})" if notes else ""
            raise ValueError(f"{'standard input' if is_stdin else path}: {error}{context}") from None


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = [(Path("/dev/stdin") if str(path) == "-" else path).resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.exists() and not path.is_file() and not path.is_dir():
            continue  # a device or a pipe
        place = path.resolve()
        if place in taken or any(
            path.exists() and other.exists() and path.samefile(other) for other in taken
        ):
            raise ValueError(
                f"writing {path} would replace another of this command's files; choose a new name"
            )
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not place.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(place.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"cannot write {path}: permission denied")
        taken.append(place)
