"""Add the conformance vectors that the manifest lacks. One that is listed is never changed or removed.

    PYTHONPATH=spec:tests python -m conformance.generate

A vector is added only if both decoders agree on it, and on what its recipe says.
"""

import io
import json
import sys

from conformance import edge, invalid, ordinary, suite

import pcac_plugin as pcac


def agreed_outcome(vector):
    package, reference = suite.package_outcome(vector.data), suite.reference_outcome(vector.data)
    if package != reference or package.get("error") != vector.error:
        raise ValueError(f"expected {vector.error or 'a cloud'}; the package gave {package}, the reference {reference}")
    if not vector.error and not (report := pcac.verify(io.BytesIO(vector.data))).ok:
        raise ValueError(" ".join(report.problems))
    return package


def add_missing(families, folder=suite.FOLDER):
    """Returns a line on each vector that could not be added."""
    manifest, refused = folder / suite.MANIFEST.name, []
    entries = json.loads(manifest.read_text(encoding="ascii")) if manifest.exists() else {}
    for family, vectors in families.items():
        for vector in vectors:
            if (name := f"{family}/{vector.name}.pcac") in entries:
                continue
            try:
                expected = agreed_outcome(vector)
            except ValueError as error:
                refused.append(f"{name}: {error}")
                continue
            (folder / family).mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(vector.data)
            entries[name] = {"purpose": vector.purpose, "sha256": suite.sha256(vector.data), "expect": expected}
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    manifest.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")
    return refused


if __name__ == "__main__":
    problems = add_missing({"ordinary": ordinary.vectors(), "edge": edge.vectors(), "invalid": invalid.vectors()})
    sys.exit("\n".join(problems) or None)
