"""The scans and photographs that the codec's models learn from, and the scans set aside to judge them by.

The patterns are relative to a folder that holds a checkout of each repository under its name, and voxelised clouds in
vox/train. The credits are in docs/models.md.
"""

from typing import NamedTuple

SET_ASIDE = "aside"


class ScanSet(NamedTuple):
    kind: str  # training draws equally from each kind
    pattern: str
    voxels: int = 0  # about how many each scan is to have; 0 if it has voxels already


_PEOPLE = "ReSound/**/People"  # TianLangHin, commit 3bbbd976055f
_OBJECTS = "scalingup/**/google_scanned_objects/**"  # real-stanford, 7fb7891e9f10
_STREETS = "kyobashi-osaka-3d-sandbox/data/pointcloud/3dtiles"  # sanak, 20c21ef4e383
_PATTERNED = "baseball", "bleach*", "gelatin*", "master*", "mini_soccer*", "pudding*", "sugar*", "tuna*", "wood_block"

# A scan belongs to the first set that names it.
SCAN_SETS = (
    ScanSet(SET_ASIDE, f"{_PEOPLE}/Woman1.usdz", 750_000),
    ScanSet(SET_ASIDE, f"{_OBJECTS}/Womens_Multi_13/model.obj", 300_000),
    ScanSet(SET_ASIDE, f"{_OBJECTS}/*Raphael/model.obj", 300_000),
    ScanSet(SET_ASIDE, "xrgourmet/ktri-om.glb", 300_000),  # code4fukui, ae176d2338d9
    ScanSet(SET_ASIDE, "vr-takefu-shoryu/takefu-shoryu.glb", 300_000),  # code4fukui, fbbe03aa6d35
    ScanSet(SET_ASIDE, "vr-echizen-takefu/echizen-takefu_base.glb", 300_000),  # code4fukui, c25906c97833
    ScanSet(SET_ASIDE, f"{_STREETS}/B-01", 300_000),
    ScanSet("people", f"{_PEOPLE}/BusinessMan.usdz", 900_000),
    ScanSet("people", "nan-alibi/public/characters/carla.idle.opt.glb", 500_000),  # teobasaki, 3703916db229
    ScanSet("people", "open-theft-auto/assets/characters/guard_suit/*.gltf", 700_000),  # mehulkapadia5, 192de30bf47c
    ScanSet("people", "vox/train/leeperrysmith*"),
    ScanSet("objects", f"{_OBJECTS}/model.obj", 160_000),
    *(ScanSet("groceries", f"YCB_Dataset/ycb/{name}/textured.obj", 160_000) for name in _PATTERNED),  # b7d8884aff05
    ScanSet("groceries", "xrgourmet/*.glb", 400_000),
    ScanSet("groceries", "vox/train/ycb*"),
    ScanSet("groceries", "vox/train/fuze*"),
    ScanSet("outdoors", "vr-inoshi/inoshi1-min_mt.glb", 300_000),  # code4fukui, d43609d75cb6
    ScanSet("outdoors", "vr-ajimano/ajimano-sakura*.glb", 400_000),  # code4fukui, adb47ab9cdcd
    ScanSet("outdoors", "drone_dataset_brighton_beach/model.laz", 400_000),  # pierotofy, 9506a9bf09c9
    ScanSet("outdoors", f"{_STREETS}/D-0[37]", 500_000),
    ScanSet("outdoors", "vox/train/aerial*"),
    ScanSet("rooms", "vox/train/rgbd*"),
)

_TOYS = (
    "backpack_dog bear_plushie candle colorful_sneaker dog3 duck_toy fancy_boot grey_sloth_plushie monster_toy "
    "poop_emoji rc_car robot_toy shiny_sneaker wolf_plushie"
)
PHOTOGRAPHS = (
    "gb82-image-set/png/*.png",  # gianni-rosato, 502f9f94cb73
    "drone_dataset_brighton_beach/images/*[02468].JPG",
    *(f"dreambooth/dataset/{name}/0[01].jpg" for name in _TOYS.split()),  # google, 4f887af7970a
)
