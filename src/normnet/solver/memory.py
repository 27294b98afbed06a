"""How much memory the process can still take, on the machine and within a container's limit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_SMALL = 2**26  # bytes that are not worth a look at the free memory
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# For each version of Linux's control groups: the files of the limit and the usage, and the prefix of the
# statistics that include the groups below.
_VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_VERSION_2 = ("memory.max", "memory.current", "")


def available_memory() -> int:
    """Return the bytes that are free on the machine or in any of the process's control groups, if fewer."""
    free = [psutil.virtual_memory().available]
    for folder, (limit, usage, prefix) in _control_groups():
        with suppress(OSError, ValueError):  # the group is not mounted here, or its limit is "max"
            room = int((folder / limit).read_text()) - int((folder / usage).read_text())
            stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            # The usage counts cached files, which the system drops before it kills anything.
            cached = sum(int(stats.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
            free.append(max(room + cached, 0))
    return min(free)


def _control_groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """Yield the folder of the process's memory group and of each group above it, with its file names.

    A container often sees its own group at the top of the mount, whatever the group's full name is.
    """
    lines = []
    with suppress(OSError):  # only Linux has control groups
        lines = MEMBERSHIP.read_text(errors="surrogateescape").splitlines()
    for line in lines:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield CGROUPS / level, _VERSION_2
            elif "memory" in controllers.split(","):
                yield CGROUPS / "memory" / level, _VERSION_1


def check_memory(needed: float, what: str) -> None:
    """Raise `MemoryError` if `needed` bytes are not free. Allocating them could get the process killed."""
    if needed > _SMALL and needed > (available := available_memory()):
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB are free"
        )
