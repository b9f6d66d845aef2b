"""How each effort's model is made. Its parts start from those of release 1.0's model, which stays in the package."""

from pcac_plugin.coders.multiscale.model import Settings
from pcac_plugin.numerics.networks.tuning import Tuning
from training import color, multiscale, octree

FIRST_MODELS = {"fast": "b162b6bc39e8aedf", "default": "89c856fb14a5d072", "best": "27b5fb31661c67db"}

# Lossy colour tunes on every sample: with gaps, one changed index would change all later predictions, and colours
# that were coded before could not be found again.
_LOSSY = Settings(passes=4, first_sweeps=2, sweeps=2, far_signals=1, filters=2, guards_filters=1, has_seams=1)

RECIPES = {  # the longest first, so that processes end together
    ("best", "multiscale"): multiscale.Recipe(
        luma=(256, 128),
        chroma=(128, 64),
        filters=((128, 64), (96, 64), (64, 32)),
        settings=_LOSSY._replace(
            first_sweeps=3, sweeps=3, filters=3, steered_passes=0b11110, direction_sweeps=3, quiet_threshold=30
        ),
        rounds=((120, 1500), *[(200, 5000)] * 20, (120, 0)),
        tuning=Tuning(3, 1, 12),
    ),
    ("best", "octree"): octree.Recipe(
        widths=(128, 128, 96, 64),
        node_reach=3.8,
        child_reach=2.5,
        nodes=30_000_000,
        steps=15_000,
        rate=1.2e-3,
        learning_shift=13,
        priors=(16, 8),
        tuning=Tuning(3, 1, 24),
    ),
    ("best", "color"): color.Recipe(
        widths=((256, 128, 96), (192, 96, 64), (128, 96, 64)),
        rounds=((900, 17_000),) * 3,
        tuning=Tuning(4, 1, 30),
        rate=1.5e-3,
    ),
    ("default", "multiscale"): multiscale.Recipe(
        luma=(96, 32),
        chroma=(32, 32),
        filters=((32,), (64, 32)),
        settings=_LOSSY._replace(coarse_filters=1, steered_passes=0b1010, direction_sweeps=3, quiet_threshold=90),
        rounds=((120, 1500), *[(240, 5500)] * 22, (120, 0)),
        tuning=Tuning(2, 1, 24),
    ),
    ("default", "octree"): octree.Recipe(
        widths=(64, 32, 32), node_reach=2.5, child_reach=1.8, nodes=30_000_000, steps=26_000, priors=(10, 12)
    ),
    ("default", "color"): color.Recipe(
        widths=((128, 32), (64, 32), (64, 32)), rounds=((900, 22_000),) * 3, tuning=Tuning(2, 3, 48), rate=2e-3
    ),
    ("fast", "multiscale"): multiscale.Recipe(
        luma=(32,),
        chroma=(32,),
        filters=((32,),),
        settings=Settings(
            passes=2,
            first_sweeps=1,
            sweeps=1,
            far_signals=0,
            filters=1,
            coarse_filters=1,
            steered_passes=0b10,
            direction_sweeps=1,
            quiet_threshold=140,
            guards_filters=1,
            has_seams=1,
        ),
        rounds=((120, 1500), *[(200, 4000)] * 10, (120, 0)),
        tuning=Tuning(1, 1, 32),
    ),
    ("fast", "color"): color.Recipe(widths=((32,),) * 3, rounds=((600, 10_000),) * 2, tuning=Tuning(1, 4, 48)),
    ("fast", "octree"): octree.Recipe(
        widths=(32,), node_reach=1.8, child_reach=1.0, nodes=12_000_000, steps=10_000, priors=(10, 12)
    ),
}
