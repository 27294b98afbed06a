"""Filling the HTML templates, so that a user's text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from normnet import wording


def fill(template: str, **values: Any) -> str:
    """The named template's HTML. Markup in the values is escaped, and control characters are spelt out."""
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("normnet.report", "."),
        autoescape=True,
        finalize=_without_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=wording.number, percent=wording.percent, plural=wording.plural, listed=wording.listed
    )
    return environment


def _without_control_characters(value: Any) -> Any:
    return value if hasattr(value, "__html__") else wording.printable(str(value))
