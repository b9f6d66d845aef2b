"""Writing trained weights into the package."""

from __future__ import annotations

import io
import json

import numpy as np

from pcac_plugin.numerics.networks.models import EFFORTS_FILE, FOLDER, load, name_of


def install(effort: str, arrays: dict[str, np.ndarray]) -> str:
    """Replace the parts of an effort's model that these arrays belong to, and return the new model's name.

    The earlier file stays: if a release shipped it, files that were written with it must still open.
    """
    efforts = json.loads(EFFORTS_FILE.read_text()) if EFFORTS_FILE.exists() else {}
    earlier = load(bytes.fromhex(efforts[effort])) if effort in efforts else {}
    parts = {name.split(".")[0] for name in arrays}
    model = {name: array for name, array in earlier.items() if name.split(".")[0] not in parts} | arrays
    content = io.BytesIO()
    np.savez_compressed(content, **dict(sorted(model.items())))
    name = name_of(content.getvalue()).hex()
    (FOLDER / f"{name}.npz").write_bytes(content.getvalue())
    EFFORTS_FILE.write_text(json.dumps(efforts | {effort: name}, indent=2) + "\n")
    return name
