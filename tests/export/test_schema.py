"""The schema, the classes that it saves and the page that documents it agree."""

import json
import re
from dataclasses import dataclass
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


@dataclass
class Grown:
    size: float
    names: tuple[str, ...] | None = ("new",)


def test_only_an_older_file_may_lack_a_field_and_only_one_with_a_default():
    kind = schema.kind_of(Grown)
    document = unpack(kind.to_bytes(Grown(2, None)))
    assert kind.from_document(document) == Grown(2, None)
    del document.header["content"]["names"]
    with pytest.raises(ValueError, match=r"lacks \['names'"):
        kind.from_document(document)
    document.header["version"] = 2
    assert kind.from_document(document) == Grown(2, ("new",))
    del document.header["content"]["size"]
    with pytest.raises(ValueError, match=r"lacks \['size'"):
        kind.from_document(document)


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
