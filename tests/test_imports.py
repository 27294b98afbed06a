"""Imports point one way, in the order that docs/architecture.md gives."""

import ast
import re
from pathlib import Path

import normnet

SOURCE = Path(normnet.__file__).parent
PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
ORDER = re.findall(r"^\| `([\w.]+)` \|", PAGE.read_text("utf-8").split("\n## ")[1], re.MULTILINE)


def part_of(name):
    """The most specific entry of the table that holds this module or name."""
    return max((x for x in ORDER if f"{name}.".startswith(f"normnet.{x}.")), key=len, default=None)


def imports(file):
    """The full name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_every_module_imports_only_from_its_own_part_and_those_below():
    upwards = []
    for file in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("__*.py")):
        module = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
        assert part_of(module), f"{module} is missing from the table in {PAGE.name}"
        allowed = ORDER[ORDER.index(part_of(module)) :]
        own = [x for x in imports(file) if x.startswith("normnet.") and x != "normnet.__version__"]
        upwards += [(module, name) for name in own if part_of(name) not in allowed]
    assert upwards == []
