"""Vectors that are what the encoder writes for everyday clouds."""

import struct
from unittest import mock

import numpy as np
from conformance.crafting import Vector, noise
from conformance.suite import outcome_of, package_outcome
from container.clouds import mesh, scattered
from lossless.exactness import shell, walk
from painted import painted_surface

import pcac_plugin as pcac
from pcac_plugin.model.cloud import rows
from pcac_plugin.pipeline import chunking

SIDES = {"fast": 24, "default": 24, "best": 15}  # enough points for each tuned network to take several steps


def encoded(cloud, chunk_points=chunking.CHUNK_POINTS, **options):
    with mock.patch.object(chunking, "CHUNK_POINTS", chunk_points):
        data = pcac.encode(cloud, **options)
    if set(options) <= {"effort"}:
        assert package_outcome(data) == outcome_of(cloud)
    return data


def laser_scan(count=420):
    rng = np.random.default_rng(0)
    ring, turn = np.arange(count) % 6, np.arange(count) // 6 / 90
    reach = (8 + np.sin(turn * 9) + ring / 5 + rng.normal(0, 0.01, count)).round(3)
    positions = reach[:, None] * np.stack([np.cos(turn), np.sin(turn), ring / 30 - 0.1], axis=1)
    normals = rng.normal([-1, 0, 0], 0.1, (count, 3))
    attributes = {
        "normals": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
        "intensity": (rng.poisson(20 + 5 * ring) / 255).astype(np.float32),
        "ring": ring.astype(np.uint16),
    }
    return pcac.Cloud(positions.astype(np.float32), attributes)


def survey(count=420):
    rng = np.random.default_rng(1)
    returns = rng.choice(np.uint8([1, 1, 1, 2, 3]), count)
    attributes = {
        "return_number": returns,
        "classification": np.where(returns > 1, 2, rng.choice([2, 5, 5, 6], count)).astype(np.uint8),
        "gps_time": 245379.0 + ((returns == 1) * 1e-5).cumsum(),
        "point_source_id": (np.arange(count) // 150).astype(np.uint16),
        "colors": (walk(count, step=2) + 120).astype(np.uint16) * 256,
    }
    grid = {"scale": [0.01] * 3, "offset": [515000.0, 4918000.0, 0.0]}
    return pcac.Cloud(walk(count) * 0.01 + grid["offset"], attributes, {"position_grid": grid})


def depth_image():
    rng, (v, u) = np.random.default_rng(2), np.indices((18, 24))
    z = ((1500 + 9 * u + rng.integers(0, 4, u.shape)) / 1000).astype(np.float32)
    positions = np.stack([(u - 11.5) * z / 525, (v - 8.5) * z / 525, z], axis=-1).astype(np.float32).reshape(-1, 3)
    positions[rng.random(len(positions)) < 0.05] = np.nan
    return pcac.Cloud(positions, metadata={"grid": [24, 18]})


def splats(count=40):
    rng = np.random.default_rng(3)
    shapes = {"f_dc": (3,), "f_rest": (3, 3), "opacity": (1,), "scale": (3,), "rot": (4,)}
    attributes = {name: rng.standard_normal((count, *shape), np.float32) for name, shape in shapes.items()}
    return pcac.Cloud(rng.standard_normal((count, 3), np.float32), attributes, {"splat_scale": "log"})


def vectors():
    rng = np.random.default_rng(4)
    for effort, side in SIDES.items():
        at, surface = f"at effort {effort}", painted_surface(side)
        yield Vector(f"voxels-{effort}", f"Voxels with exact colour, {at}.", encoded(surface, effort=effort))
        yield Vector(f"multiscale-{effort}", f"Lossy colour, {at}.", encoded(surface, q=12, effort=effort))
        yield Vector(f"laser-scan-{effort}", f"Floats with unit normals, {at}.", encoded(laser_scan(), effort=effort))
    yield Vector("multiscale-floats", "Lossy colour on unevenly spaced floats.", encoded(scattered(300), q=6))
    solid = np.indices((6, 6, 6), np.uint8).reshape(3, -1).T
    yield Vector(
        "multiscale-solid", "Lossy colour in a volume.", encoded(pcac.Cloud(solid, {"colors": solid * 40}), q=6)
    )
    yield Vector("target", "The header records the PSNR that was asked for.", encoded(painted_surface(7), psnr=35))
    yield Vector("paper", "Lossy colour in the paper profile.", encoded(painted_surface(14), q=12, profile="paper"))
    yield Vector("survey", "The fields of a LAS file.", encoded(survey()))
    yield Vector("depth-image", "An organised cloud with holes.", encoded(depth_image()))
    yield Vector("splats", "Gaussian splats.", encoded(splats()))
    yield Vector("mesh", "Faces in the metadata.", encoded(mesh(60)))
    printed = np.char.mod("%.4g", walk(200) * 1.37).astype(float)
    yield Vector("printed-decimals", "Numbers of four significant digits.", encoded(pcac.Cloud(printed)))
    widened = pcac.Cloud(splats().positions.astype(float), {"colors": rng.integers(0, 256, (40, 3)) / 255})
    yield Vector("widened-floats", "float32 positions and 8-bit colours, held as float64.", encoded(widened))
    rounded = encoded(laser_scan(120), precision=0.001, q={"normals": 0.01})
    yield Vector("rounded", "The header records steps.", rounded)
    yield Vector("any-order", "The encoder chose the order.", encoded(scattered(200), keep_order=False))
    ball = pcac.Cloud(shell(6).astype(np.uint8))
    yield Vector("shuffled-voxels", "Voxels in a random kept order.", encoded(rows(ball, rng.permutation(len(ball)))))
    line = pcac.Cloud(np.arange(300, dtype=np.int16).reshape(-1, 3))
    yield Vector("chunks", "Ten chunks, and a copy of the header.", encoded(line, chunk_points=10))
    yield Vector("interleaved-chunks", "Groups with ORDR parts.", encoded(scattered(110), chunk_points=10))
    yield Vector("lossy-chunks", "Lossy colour in several chunks.", encoded(painted_surface(12), chunk_points=40, q=16))
    code = struct.pack("<4df", 400000.5, -2, 0.25, 1.5, 0.125) + noise("levels", 256)
    embedding = {"embedding": {"model": bytes(range(1, 9)), "code": code}}
    yield Vector("embedding", "A shape embedding before the header.", encoded(scattered(5, metadata=embedding)))
