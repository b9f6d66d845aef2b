"""Writing a trained model into the package."""

from __future__ import annotations

import io
import json

import numpy as np

from pcac_plugin.networks.models import EFFORTS_FILE, FOLDER, name_of


def install(effort: str, model: dict[str, np.ndarray]) -> str:
    """Make `model` the effort's. Earlier models stay, because files that were written with them must still open."""
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **dict(sorted(model.items())))
    name = name_of(content.getvalue()).hex()
    (FOLDER / f"{name}.npz").write_bytes(content.getvalue())
    efforts = json.loads(EFFORTS_FILE.read_text()) if EFFORTS_FILE.exists() else {}
    EFFORTS_FILE.write_text(json.dumps(efforts | {effort: name}, indent=2) + "\n")
    return name
