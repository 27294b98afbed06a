"""The schema, the classes that it saves and the page that documents it agree."""

import inspect
import json
import re
from pathlib import Path

import pytest

import normnet
from normnet.storage import schema
from normnet.storage.container import unpack
from normnet.storage.kinds import Kind, OneOf, Part

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "model-file.md"


def kinds_within(kind):
    yield kind
    for member in vars(kind).values():
        for inner in member.values() if isinstance(member, dict) else [member]:
            if isinstance(inner, Kind):
                yield from kinds_within(inner)


KINDS = list(kinds_within(schema.MODEL))
PARTS = {kind.name: kind for kind in KINDS if isinstance(kind, Part)}


@pytest.mark.parametrize("name", PARTS)
def test_every_field_of_a_saved_class_is_in_the_schema(name):
    part = PARTS[name]
    assert set(inspect.signature(part.cls).parameters) == set(part.attributes.values())


def test_the_page_lists_exactly_the_keys_of_the_schema():
    expected = {name: set(part.fields) for name, part in PARTS.items()}
    for choice in (kind for kind in KINDS if isinstance(kind, OneOf)):
        for part in choice.parts.values():
            expected[part.name].add(choice.key)
    sections = re.findall(r"^### ([^\n]+)\n(.*?)(?=^##)", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    listed = {
        title.lower(): set(re.findall(r"^\| `(\w+)` \|", body, re.MULTILINE)) for title, body in sections
    }
    assert listed == expected


def test_a_file_names_no_class(tmp_path):
    normnet.load(HERE / "version_1" / "classifier.normnet").save(tmp_path / "m")
    text = json.dumps(unpack((tmp_path / "m").read_bytes()).header)
    assert [part.cls for part in PARTS.values() if f'"{part.cls.__name__}"' in text] == []
