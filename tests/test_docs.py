"""Every example in the README, the docs and the docstrings runs."""

import doctest
import os
import pkgutil
import re
import shlex
import subprocess
import sysconfig
import textwrap
from importlib import import_module
from pathlib import Path

import pytest

import normnet
from normnet.cli.app import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [x.name for x in pkgutil.walk_packages(normnet.__path__, "normnet.") if "__main__" not in x.name]
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
SHELL_SYNTAX = re.compile(r"[|&;<>()$`\\*?#~]")
PROMPTS = {"sh": "", "bash": "", "shell": "", "": "", "console": "$ "}


def examples(text):
    """A page's Python blocks and `normnet` commands in order, as (language, line number, source)."""
    for fence in FENCE.finditer(text):
        language, body = fence[1], textwrap.dedent(fence[2])
        line = text.count("\n", 0, fence.start(2)) + 1
        if language == "python":
            yield "python", line, body
        elif language in PROMPTS:
            for command in body.replace("\\\n", " ").splitlines():
                if command.startswith(f"{PROMPTS[language]}normnet "):
                    yield "shell", line, command.removeprefix("$ ")


def test_examples_are_found():
    page = "```python\nx = 1\n```\n- item\n  ```sh\n  make\n  normnet a \\\n  b\n  ```\n"
    page += "```console\n$ normnet c\nnormnet said\n```\n```text\nnormnet d\n```\n"
    expected = [("python", 2, "x = 1\n"), ("shell", 6, "normnet a  b"), ("shell", 11, "normnet c")]
    assert list(examples(page)) == expected


@pytest.mark.parametrize(
    "page", [x for x in PAGES if any(examples(x.read_text("utf-8")))], ids=lambda x: x.name
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    for language, line, source in examples(page.read_text("utf-8")):
        if language == "python":
            exec(
                compile("\n" * (line - 1) + source, page, "exec"), namespace
            )  # tracebacks point into the page
        elif page.name == "README.md" or SHELL_SYNTAX.search(source):
            done = subprocess.run(
                source, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{page.name}:{line}: {source}\n{done.stderr}"
        else:  # a new process would spend longer on its imports than on the command
            assert run(shlex.split(source)[1:]) == 0, f"{page.name}:{line}: {source}"


def test_docstring_examples_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = {name: doctest.testmod(import_module(name), verbose=False) for name in ["normnet", *MODULES]}
    assert [name for name, result in results.items() if result.failed] == []
    assert any(result.attempted for result in results.values())


def test_every_public_name_is_documented():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    code = "\n".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    public = [*dir(normnet), *normnet.export.__all__, *normnet.torch.__all__]
    assert [name for name in public if not re.search(rf"\b{name}\b", code)] == []


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert set(dir(normnet)) <= set(re.findall(r"^::: normnet\.(\w+)$", text, re.MULTILINE))
