"""Add the conformance vectors that the manifest lacks. One that is listed is never changed or removed.

    PYTHONPATH=spec:tests python -m conformance.generate

A vector is added only if both decoders agree on it, and on what its recipe says.
"""

import io
import json
import sys
import tempfile
from pathlib import Path

from conformance import (
    camera,
    edge,
    frames,
    growth,
    invalid,
    ordinary,
    overviews,
    paces,
    packed,
    planes,
    resample,
    splats,
    steered,
    suite,
)

import pcac_plugin as pcac


def agreed_outcome(data, error, **keywords):
    package, reference = suite.package_outcome(data, **keywords), suite.reference_outcome(data, **keywords)
    if package != reference or package.get("error") != error:
        raise ValueError(f"expected {error or 'a cloud'}; the package gave {package}, the reference {reference}")
    return package


def entry_for(vector):
    entry = {"purpose": vector.purpose, "sha256": suite.sha256(vector.data)}
    entry["expect"] = agreed_outcome(vector.data, vector.error)
    if not vector.error and not (report := pcac.verify(io.BytesIO(vector.data))).ok:
        raise ValueError(" ".join(report.problems))
    if vector.reads:
        entry["reads"] = [
            {"attributes": names, "expect": agreed_outcome(vector.data, error, attributes=names)}
            for names, error in vector.reads
        ]
    return entry


def add_missing(families, folder=suite.FOLDER, manifest=suite.MANIFEST, entry_for=entry_for):
    """Returns a line on each vector that could not be added."""
    manifest, refused = folder / manifest.name, []
    entries = json.loads(manifest.read_text(encoding="ascii")) if manifest.exists() else {}
    for family, vectors in families.items():
        for vector in vectors:
            if (name := f"{family}/{vector.name}.pcac") in entries:
                continue
            try:
                entries[name] = entry_for(vector)
            except ValueError as error:
                refused.append(f"{name}: {error}")
                continue
            (folder / family).mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(vector.data)
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    manifest.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")
    return refused


if __name__ == "__main__":
    problems = add_missing({"ordinary": ordinary.vectors(), "edge": edge.vectors(), "invalid": invalid.vectors()})
    problems += add_missing(growth.families()) + add_missing(planes.families())
    problems += add_missing(resample.families()) + add_missing(splats.families())
    problems += add_missing(packed.families()) + add_missing(steered.families())
    problems += add_missing(camera.families()) + add_missing(paces.families())
    problems += add_missing({"edge": overviews.vectors()}, entry_for=overviews.entry_for)
    with tempfile.TemporaryDirectory() as scratch:
        family = {"frames": frames.vectors(Path(scratch))}
        problems += add_missing(family, manifest=suite.FRAMES_MANIFEST, entry_for=frames.entry_for)
    sys.exit("\n".join(problems) or None)
