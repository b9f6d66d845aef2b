"""Gaussian splats for tests."""

import io
import json
import zipfile

import numpy as np
from PIL import Image

import pcac_plugin as pcac


def splat_ball(count=2000, degree=1, seed=0, dtype="f4"):
    """Flat splats that cover a ball of radius 1, with colours that change smoothly and some noise."""
    rng = np.random.default_rng(seed)
    normals = rng.standard_normal((count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    x, y, z = normals.T
    attributes = {
        "f_dc": np.sin(4 * normals) + rng.normal(0, 0.2, (count, 3)),
        "f_rest": rng.normal(0, 0.06, (count, (degree + 1) ** 2 - 1, 1)) + rng.normal(0, 0.01, (count, 1, 3)),
        "opacity": rng.normal(1.5, 1.5, (count, 1)),
        "scale": np.log(2.5 / np.sqrt(count or 1)) + rng.normal([0, 0, -2], 0.4, (count, 3)),
        "rot": np.column_stack([1 + z, -y, x, 0 * z]) + rng.normal(0, 0.02, (count, 4)),
    }
    arrays = {name: values.astype(dtype) for name, values in attributes.items() if values.size or not count}
    return pcac.Cloud((normals * rng.normal(1, 0.01, (count, 1))).astype(dtype), arrays, {"splat_scale": "log"})


def with_palette(cloud, size):
    """The cloud with harmonics that repeat, as those from a SOG file do."""
    labels = np.random.default_rng(1).integers(0, size, len(cloud))
    return pcac.Cloud(
        cloud.positions, cloud.attributes | {"f_rest": cloud.attributes["f_rest"][labels]}, cloud.metadata
    )


def with_linear_scales(cloud):
    scales = np.exp(cloud.attributes["scale"])
    return pcac.Cloud(cloud.positions, cloud.attributes | {"scale": scales}, {"splat_scale": "linear"})


def sog_bytes(cloud, **changes):
    """A SOG file of the cloud, by the format's own description, with even codebooks. `changes` replace parts of its
    meta.json. The harmonics may have at most 65,536 distinct rows."""
    parts, count, archive = cloud.attributes, len(cloud), zipfile.ZipFile(file := io.BytesIO(), "w")

    def image(name, pixels, width=None):
        width = width or int(np.ceil(np.sqrt(count)))
        padded = np.pad(pixels.astype("u1"), ((0, -len(pixels) % width), (0, 4 - pixels.shape[1])), constant_values=255)
        Image.fromarray(padded.reshape(-1, width, 4)).save(data := io.BytesIO(), "webp", lossless=True, exact=True)
        archive.writestr(f"{name}.webp", data.getvalue())
        return f"{name}.webp"

    def codebook(values):
        book = np.linspace(values.min(), values.max(), 256)
        return {"codebook": book.tolist()}, np.rint((values - book[0]) / (book[1] - book[0]))

    logs = np.sign(cloud.positions) * np.log1p(np.abs(cloud.positions.astype(float)))
    means = np.rint((logs - logs.min(0)) / np.ptp(logs, axis=0) * 65535).astype(int)
    turns = parts["rot"] / np.linalg.norm(parts["rot"], axis=1, keepdims=True)
    is_largest = np.abs(turns).argmax(axis=1)[:, None] == np.arange(4)
    others = turns[~is_largest].reshape(-1, 3) * np.sign(turns[is_largest])[:, None]
    quats = np.c_[np.rint((others / np.sqrt(2) + 0.5) * 255), 252 + is_largest.argmax(axis=1)]
    (scales, scale_codes), (sh0, colors) = codebook(parts["scale"]), codebook(parts["f_dc"])
    meta = {
        "version": 2,
        "count": count,
        "means": {"mins": logs.min(0).tolist(), "maxs": logs.max(0).tolist()}
        | {"files": [image("means_l", means % 256), image("means_u", means // 256)]},
        "scales": scales | {"files": [image("scales", scale_codes)]},
        "quats": {"files": [image("quats", quats)]},
        "sh0": sh0 | {"files": [image("sh0", np.c_[colors, np.rint(255 / (1 + np.exp(-parts["opacity"])))])]},
    }
    if "f_rest" in parts:
        per_channel = parts["f_rest"].shape[1]
        _, firsts, labels = np.unique(parts["f_rest"][:, 0] @ [1.0, 3, 7], return_index=True, return_inverse=True)
        book, entries = codebook(parts["f_rest"][firsts].reshape(-1, 3))
        files = image("shN_centroids", entries, 64 * per_channel), image("shN_labels", np.c_[labels, labels >> 8])
        meta["shN"] = book | {"count": len(firsts), "bands": round((per_channel + 1) ** 0.5) - 1, "files": files}
    archive.writestr("meta.json", json.dumps(meta | changes))
    archive.close()
    return file.getvalue()


def dot_splat_bytes(cloud):
    parts = cloud.attributes
    colors = np.c_[0.5 + 0.28209479 * parts["f_dc"], 1 / (1 + np.exp(-parts["opacity"]))] * 255
    turns = parts["rot"] / np.linalg.norm(parts["rot"], axis=1, keepdims=True) * 128 + 128
    floats = np.c_[cloud.positions, np.exp(parts["scale"])].astype("<f4", order="C")
    return np.c_[floats.view("u1"), np.rint(np.c_[colors, turns]).clip(0, 255).astype("u1")].tobytes()
