"""Write docs/reference.md from the public names' NumPy-style docstrings. Run it with `make reference`."""

import inspect
import re
import textwrap
from functools import cached_property
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("reference.md")
MODULES = ["normnet", *(f"normnet.{x}" for x in ("report", "export", "certify", "norms", "bounds", "torch"))]
# Classes that public functions return, and that users have no need to import.
RESULTS = {
    "Discovery": "normnet.discovery",
    "Explanation": "normnet.explain",
    "Interaction": "normnet.explain",
    "Path": "normnet.model",
    "Solution": "normnet.solver.papers",
}
INTRODUCTION = """# API reference

This page lists every public class and function with its docstring, which `help()` also shows. To learn
how to use them, start with the [tutorial](tutorial.md). `make reference` generates the page, so edit the
docstrings and not this file."""
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")


def escaped(text):
    """The text with the signs that Markdown would act on made plain, except in code spans and code blocks."""
    code_or_sign = re.compile(r"(`[^`]*`|^    .*)|([*<]|(?<!\w)_)", re.MULTILINE)
    return code_or_sign.sub(lambda found: found[1] or f"\\{found[2]}", text)


def bullets(title, body):
    """A section of `name : type` lines, each with an indented description, as a Markdown list."""
    lines = []
    for entry in re.split(r"\n(?=\S)", body):
        head, _, description = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        label = f"`{name}`" if kind or title != "Returns" else escaped(name)
        line = f"- {label} ({escaped(kind)})" if kind else f"- {label}"
        lines.append(f"{line}: {escaped(' '.join(description.split()))}" if description else line)
    return "\n".join(lines)


def markdown(docstring):
    summary, *sections = HEADING.split(docstring)
    blocks = [escaped(summary.strip())]
    for title, body in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if title == "Examples":
            blocks.append(f"```pycon\n{body}\n```")
        else:
            blocks += [f"**{title}**", bullets(title, body) if title in LISTS else escaped(body)]
    return "\n\n".join(blocks)


def call(name, function):
    """A code block that shows how to call it. The docstring gives the types, so they are left out."""
    parameters = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in parameters if x.name not in ("self", "cls")]
    text = re.sub(r"<[\w.]+\.(\w+) object at \w+>", r"\1()", f"{name}{inspect.Signature(bare)}")
    return f"```text\n{textwrap.fill(text, 100, subsequent_indent='    ')}\n```"


def members(cls):
    """The methods and properties that normnet itself gives a class, as (name, function, is a property)."""
    for name, member in inspect.getmembers_static(cls):
        if name.startswith("_") and name != "__call__":
            continue
        if hasattr(member, "check") and not hasattr(cls(), name):
            continue  # scikit-learn's `available_if` keeps this method from this kind of estimator
        is_property = isinstance(member, property | cached_property)
        holder = "fget" if isinstance(member, property) else "func"
        function = getattr(member, holder) if is_property else inspect.unwrap(member)
        if inspect.isfunction(function) and function.__module__.startswith("normnet"):
            yield name, function, is_property


def describe_members(cls, owners):
    """Blocks for a class's members. `owners` records where each was first described, to link there."""
    blocks, shared = [], {}
    for name, function, is_property in members(cls):
        if not (docstring := inspect.getdoc(getattr(cls, name))):
            continue
        owner = owners.setdefault(function, cls.__name__)
        if owner != cls.__name__:
            shared.setdefault(owner, []).append(f"[`{name}`](#{owner.lower()}{name.lower()})")
        else:
            usage = [] if is_property else [call(name, function)]
            blocks += [f"#### `{owner}.{name}`", *usage, markdown(docstring)]
    also = [f"As in `{owner}`, it also has {', '.join(links)}." for owner, links in shared.items()]
    return also + blocks


def describe(title, value, owners):
    """Blocks for one class or function."""
    blocks = [f"### `{title}`"]
    # A class without parameters in its docstring is made by the library, and not by its users.
    if inspect.isfunction(value) or "Parameters\n" in value.__doc__:
        blocks.append(call(value.__name__, value))
    blocks.append(markdown(inspect.getdoc(value)))
    return blocks + (describe_members(value, owners) if inspect.isclass(value) else [])


def render():
    sections = {}
    for module in map(import_module, MODULES):
        # The regressor leads, since the other estimators' entries refer to it.
        names = sorted(module.__all__, key=lambda name: (name != "NormNetRegressor", name))
        sections[f"`{module.__name__}`"] = {f"{module.__name__}.{x}": getattr(module, x) for x in names}
    sections["Results"] = {name: getattr(import_module(home), name) for name, home in RESULTS.items()}
    contents, blocks, owners = [], [], {}
    for heading, values in sections.items():
        listed = {title: x for title, x in values.items() if inspect.isclass(x) or inspect.isfunction(x)}
        links = [f"[`{title.split('.')[-1]}`](#{title.replace('.', '').lower()})" for title in listed]
        contents.append(f"- {heading}: {', '.join(links)}")
        blocks.append(f"## {heading}")
        for title, value in listed.items():
            blocks += describe(title, value, owners)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
