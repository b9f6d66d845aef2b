"""spec/container.md and frames.md say what the `construct` definitions do."""

import re
from pathlib import Path

import construct as cs
import numpy as np
import pytest

import pcac_plugin as pcac
from pcac_plugin.container import layout, limits, records, scalars

FOLDER = Path(__file__).parents[2] / "spec"
SPEC = "".join((FOLDER / page).read_text(encoding="utf-8") for page in ("container.md", "frames.md", "overview.md"))
STRUCTURES = {name: value for name, value in vars(layout).items() if isinstance(value, cs.Struct)}
TYPES = {
    "u8": cs.Byte,
    "u32": cs.Int32ul,
    "i64": cs.Int64sl,
    "u64": cs.Int64ul,
    "uint": scalars.Uint,
    "real": scalars.Real,
    "tag": layout.Tag,
    "blob": scalars.Blob,
    "rest": cs.GreedyBytes,
    "name": scalars.Name,
    "type": scalars.Type,
    **STRUCTURES,
}


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", SPEC, re.MULTILINE | re.DOTALL)[1]


def spelled(field):
    """A construct as the spec's tables write it."""
    if name := next((name for name, known in TYPES.items() if known is field), None):
        return name
    match field:
        case scalars.Code():
            return "u8"
        case cs.Renamed():
            return spelled(field.subcon)
        case cs.IfThenElse():
            condition = re.sub(r"this\[|b'|[]'()]", "", repr(field.condfunc)).replace("==", "=")
            return f"{spelled(field.thensubcon)} if {condition}"
        case cs.Array():
            return f"{field.count} {spelled(field.subcon)}"
        case records.ListOf():
            return f"list of {spelled(field.subcon)}"
    raise AssertionError(f"the spec has no word for {field}")


@pytest.mark.parametrize("name", STRUCTURES)
def test_field_tables(name):
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", section(name), re.MULTILINE)
    expected = [(field.name, spelled(field)) for field in STRUCTURES[name].subcons]
    assert [(field, kind.replace("`", "")) for field, kind in rows] == expected


def test_numbered_lists_and_tags():
    for title, expected in (("Usual names", scalars.USUAL_NAMES), ("Dtypes", scalars.DTYPES)):
        assert tuple(re.findall(r"`(\w+)`", re.search(rf"\*\*{title}\*\*.*", SPEC)[0])) == expected
    assert f"Below {len(scalars.USUAL_NAMES)} it is" in SPEC
    assert set(re.findall(r"^\| `(\w{4})` \|", section("Parts"), re.MULTILINE)) == {*map(bytes.decode, layout.TAGS)}


def test_limits():
    stated = [int(value.replace(",", "")) for value in re.findall(r"\| ([\d,]+) \|", section("Limits"))]
    sizes = [limits.MAX_CHUNK_POINTS, limits.MAX_CHUNK_BYTES, limits.MAX_CHUNK_BYTES]
    assert stated == [*sizes, limits.MAX_RANK, limits.MAX_FIELDS, limits.MAX_NESTING]


def test_the_annotated_file_decodes():
    data = bytes.fromhex("".join(re.findall(r"^\| \d+ \| `([\dA-F ]+)` \|", section("An example"), re.MULTILINE)))
    cloud = pcac.decode(data)
    assert cloud.positions.tolist() == [[1, 2, 3], [1, 2, 4]]
    assert cloud.attributes["intensity"].tolist() == [7, 9]
    assert (cloud.positions.dtype, cloud.metadata) == (np.uint8, {"unit": "m"})
