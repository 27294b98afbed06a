"""What `make docs` adds to these pages: the README, the changelog, and the docstrings' shared parts."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import normnet

ROOT = Path(__file__).parents[1]
BORROWED = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}
TYPE = re.compile(r"^[\w*, ]+ : (?!optional$)", re.MULTILINE)


def on_files(files, config):
    """Add the pages that live in the repository's root, with their links made relative to this folder."""
    for page, name in BORROWED.items():
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](")
        for other_page, other_name in BORROWED.items():
            text = text.replace(f"]({other_name}", f"]({other_page}")
        files.append(File.generated(config, page, content=text))
    return files


class Docstrings(griffe.Extension):
    """Completes what mkdocstrings reads from the source."""

    def on_module_members(self, *, mod, **unused):
        if "_HOMES" in mod.members:  # its names load on first use, so the source does not show them
            module = import_module(mod.path)
            mod.exports = list(module.__all__)
            for name in module.__all__:
                mod.set_member(name, griffe.Alias(name, f"{getattr(module, name).__module__}.{name}"))

    def on_instance(self, *, obj, **unused):
        if not obj.docstring:
            return
        if obj.is_class and "{parameters}" in obj.docstring.value:  # the running class has them filled in
            obj.docstring.value = inspect.getdoc(getattr(normnet, obj.name))
        # An invisible mark keeps a type as written. Read as Python, "array-like" would be a subtraction.
        obj.docstring.value = TYPE.sub("\\g<0>\N{WORD JOINER}", obj.docstring.value)
