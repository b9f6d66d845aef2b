"""The real scans and artists' models that the default model learns from, and those set aside to judge it by.

FOLDER holds a checkout of each repository below, under the repository's name, and the voxelised clouds in vox/.
The credits are in docs/shapes.md.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcac_plugin.shapes.inputs import to_cloud
from pcac_plugin.shapes.sampling import ShapeFrame, Up, usable

SCAN_POINTS = 12_288  # enough to crop a scan to a third


class ScanSet(NamedTuple):
    pattern: str
    up: Up
    weight: int = 1  # how often each scan is drawn, relative to others


SCAN_SETS = (
    ScanSet("scalingup/**/google_scanned_objects/**/model.obj", "z", 3),  # real-stanford, commit 7fb7891e9f10
    ScanSet("YCB_Dataset/ycb/*/textured.obj", "z"),  # elpis-lab, b7d8884aff05
    ScanSet("xrgourmet/*.glb", "y"),  # code4fukui, ae176d2338d9
    ScanSet("vr-takefu-shoryu/takefu-shoryu.glb", "y", 3),  # code4fukui, fbbe03aa6d35
    ScanSet("vr-inoshi/inoshi1-min_mt.glb", "y", 3),  # code4fukui, d43609d75cb6
    ScanSet("mesh-simplifier/demo/assets/marble_bust/*.gltf", "y", 6),  # naver, 4a7645c44b6e
    ScanSet("nan-alibi/public/characters/carla.idle.opt.glb", "y", 6),  # teobasaki, 3703916db229
    ScanSet("mesh2motion-app/static/models/*.glb", "y", 3),  # Mesh2Motion, d981fceb31d4
    ScanSet("vox/train/leeperrysmith*", "y", 6),
    ScanSet("vox/train/fuze*", "z"),
    ScanSet("vox/train/aerial*", "z", 3),
    ScanSet("vox/train/rgbd*", "y", 4),
)

# Never trained on. None of these has a near copy among the other scans.
SET_ASIDE = (
    ScanSet("vox/test/*_1[235]??.ply", "y"),  # three people
    ScanSet("vox/test/nefertiti*", "y"),
    ScanSet("vox/test/rgbd*", "y"),
    ScanSet("vox/test/aerial*", "z"),
    *(
        ScanSet(f"scalingup/**/{name}*/model.obj", "z")
        for name in ("Breyer_Horse", "BUNNY", "Schleich_Lion", "Schleich_Bald", "Dino_4", "Nintendo_Yoshi", "TURBOPROP")
    ),
    *(
        ScanSet(f"YCB_Dataset/ycb/{name}/textured.obj", "z")
        for name in ("banana", "padlock", "pitcher_base", "power_drill", "skillet_lid", "spatula", "windex_bottle")
    ),
)


def files_of(folder: Path, scan_set: ScanSet) -> list[Path]:
    if not (files := sorted(folder.glob(scan_set.pattern))):
        raise FileNotFoundError(f"{folder} has no {scan_set.pattern}")
    return files


def read_scan(path: Path, up: Up) -> np.ndarray:
    """Points of a scan in random order, in the unit ball, with z up."""
    points = np.random.default_rng(0).choice(usable(to_cloud(path).positions), SCAN_POINTS, replace=False)
    return ShapeFrame.around(points, up).normalize(points)


def training_scans(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """(N, SCAN_POINTS, 3) scans, and the weight of each."""
    set_aside = {path for scan_set in SET_ASIDE for path in files_of(folder, scan_set)}
    chosen = [(path, each) for each in SCAN_SETS for path in files_of(folder, each) if path not in set_aside]
    scans = np.array([read_scan(path, each.up) for path, each in chosen], np.float16)
    return scans, np.array([each.weight for _, each in chosen])
