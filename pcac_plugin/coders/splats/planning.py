"""The encoder's choices: each splat's levels, from its importance, and the steps of each of its parts.

At the best balance every coded number adds the same error to the picture, so a step goes as one over the square root
of the importance. The offsets between the parts' steps were found by search, for least size at equal render PSNR.
"""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.splats.harmonics import plan_colors
from pcac_plugin.coders.splats.importance import importance_of
from pcac_plugin.coders.splats.settings import MOST_LEVEL, UNIT, Settings
from pcac_plugin.coders.splats.stream import Colors, Geometry
from pcac_plugin.coders.splats.units import OPACITY_ROOM, SIZE_ROOM, squeeze
from pcac_plugin.model.splats import DC_TO_COLOR, Scene, Splats

_SEEN_AREA = 0.2  # the colour importance of all of a usual scene's splats together
_USUAL_CONTRAST = 1 / 16  # squared
_KNEE = 0.5  # the log of a size in pixels
# These are all log2 of steps: first from the colours' at level 0, and then from the shapes'.
_SHAPE, _HARMONICS = -0.5, 0.0
_LONG, _MIDDLE, _THIN, _OPACITY, _TURN, _PLACE = 0.0, 0.0, 0.0, 1.0, -0.5, 1.0
_COARSEST_COLOR, _COARSEST_SHAPE = 0.0, -1.0  # past these, a hidden splat's errors would bring it into sight
_STRIDES = 1.0, 1.25  # of colour and shape
_TURN_SLOPE = 1.0
_PLACE_BY_LEVEL = 1.0
_PLACE_BY_SIZES = 0.0, 0.5, 0.5  # a position's step goes as these powers of the sizes
_TREE_MARGIN = 2  # halvings past the step of a small splat at level 0
_LARGEST_ROOT, _MOST_HALVINGS = 128, 300


def plan(splats: Splats, scene: Scene, q: float, is_linear: bool) -> tuple[Settings, Geometry, Colors]:
    axes = splats.axes()
    importance = importance_of(splats, axes, scene)
    color_step = math.log2(q / 255 / DC_TO_COLOR)
    weights = np.column_stack([importance.color, importance.shape / _USUAL_CONTRAST]) * (scene.count / _SEEN_AREA)
    coarsest = np.array([_COARSEST_COLOR, _COARSEST_SHAPE - _SHAPE]) - color_step
    doublings = np.minimum(-np.log2(weights) / 2, np.maximum(coarsest, 0))
    levels = (doublings / _STRIDES).clip(-MOST_LEVEL, MOST_LEVEL)

    settings = _shape_settings(splats, scene, color_step + _SHAPE)._replace(
        is_linear=is_linear, base_step=color_step, harmonics_step=color_step + _HARMONICS
    )
    by_size = np.argsort(-splats.log_scales, axis=1)
    beyond = max(-math.log2(q), 0) / 4  # finer settings tell apart what coarser ones take as the same
    sizes = -squeeze(settings.knee - np.take_along_axis(splats.log_scales, by_size, axis=1), SIZE_ROOM, beyond)
    shapes = np.column_stack([sizes, squeeze(splats.logits, OPACITY_ROOM, beyond)])
    ends = axes[np.arange(len(axes))[:, None], by_size[:, ::2]].astype(np.float64)
    settings, colors = plan_colors(splats.harmonics, levels[:, 0], settings)
    return settings, Geometry(splats.positions, levels, shapes, ends), colors


def _shape_settings(splats: Splats, scene: Scene, step: float) -> Settings:
    knee = round((math.log(scene.radius * scene.pixel) + _KNEE) * UNIT) / UNIT
    place_step = step + _PLACE + knee / math.log(2)
    root_power = min(max(math.frexp(np.abs(splats.positions).max())[1], -_LARGEST_ROOT), _LARGEST_ROOT)
    by_long, by_middle, by_thin = (power / math.log(2) for power in _PLACE_BY_SIZES)
    return Settings(
        root_power=root_power,
        halvings=min(max(int(root_power + 1 - place_step + _TREE_MARGIN), 0), _MOST_HALVINGS),
        knee=knee,
        color_stride=_STRIDES[0],
        shape_stride=_STRIDES[1],
        long_step=step + _LONG,
        middle_step=step + _MIDDLE,
        thin_step=step + _THIN,
        opacity_step=step + _OPACITY,
        turn_step=step + _TURN,
        turn_slope=_TURN_SLOPE,
        place_step=place_step,
        place_by_level=_PLACE_BY_LEVEL,
        place_by_long=by_long,
        place_by_middle=by_middle,
        place_by_thin=by_thin,
    )
