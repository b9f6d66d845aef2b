"""A cloud's colour range is right, however the colours came to be."""

import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from painted import painted_surface

import pcac_plugin as pcac
from pcac_plugin.model.colors import ColorCensus, guess_range, to_levels, white_level

SURFACE = painted_surface(100)
RGB = SURFACE.attributes["colors"]


def with_colors(colors, color_range=None):
    return pcac.Cloud(SURFACE.positions, {"colors": colors}, color_range=color_range)


def psnr(cloud, top, **options):
    """Over all channels, against the true range `top`."""
    decoded = pcac.decode(pcac.encode(cloud, **options)).attributes["colors"]
    return 10 * np.log10(top**2 / np.mean(np.subtract(decoded, cloud.attributes["colors"], dtype=float) ** 2))


@pytest.mark.parametrize(
    ("stored", "edit", "expected"),
    [
        (RGB, lambda colors: colors / 255, 1),
        (RGB, lambda colors: colors * np.uint16(257), 65535),
        (RGB, lambda colors: colors * 0.2, 255),
        (RGB / 255, lambda colors: colors * 255, 255),
        (RGB / 255, lambda colors: (colors * 255).astype(np.uint8), 255),
        (RGB / 255, lambda colors: colors * 1.3, 1),
        (RGB * np.uint16(257), lambda colors: RGB, 255),
        (RGB * np.uint16(257), lambda colors: colors >> 8, 255),
        (RGB * np.uint16(257), lambda colors: colors / 65535, 1),
        (RGB * np.uint16(257), lambda colors: colors // 5, 65535),
        (RGB * np.uint16(257), lambda colors: colors * 0, 65535),
    ],
)
def test_the_range_follows_an_edit(stored, edit, expected):
    replaced, in_place = (pcac.decode(pcac.encode(with_colors(stored))) for _ in range(2))
    replaced.attributes["colors"] = edited = edit(stored)
    assert replaced.full_color() == pcac.info(io.BytesIO(pcac.encode(replaced))).color_range == expected
    if np.can_cast(edited.dtype, stored.dtype):
        in_place.attributes["colors"][:] = edited
        assert in_place.full_color() == expected


def test_a_stated_range_holds_for_dark_colors():
    cloud = with_colors(RGB.astype(np.uint16), 65535)
    assert pcac.decode(pcac.encode(cloud)).full_color() == cloud.take(slice(9)).full_color() == 65535


@pytest.mark.parametrize(
    ("top", "dtype", "stray"), [(255, "u2", 256), (255, "i4", 70000), (1, "f4", 2.5), (1, "f8", 255)]
)
def test_a_stray_value_moves_nothing_and_is_kept(top, dtype, stray):
    clean = with_colors((RGB * (top / 255)).astype(dtype))
    cloud = with_colors(clean.attributes["colors"].copy())
    cloud.attributes["colors"][17, 1] = stray
    assert psnr(cloud, top, q=16) == pytest.approx(psnr(clean, top, q=16), abs=0.1)
    assert pcac.decode(pcac.encode(cloud, psnr=40)).attributes["colors"][17, 1] == stray


@pytest.mark.parametrize("bits", range(9, 15))
def test_deep_colors_get_the_step_of_their_depth(bits):
    top = 2**bits - 1
    cloud = pcac.decode(pcac.encode(with_colors(np.rint(RGB * (top / 255)).astype(np.uint16))))
    assert cloud.color_range == top
    assert psnr(cloud, top, q=16) == pytest.approx(psnr(SURFACE, 255, q=16), abs=0.3)


@pytest.mark.parametrize("factor", [256, 257])
def test_widened_colors_are_8_bit_levels_even_when_dark(factor):
    colors = RGB // 16 * np.uint16(factor)
    assert guess_range(colors) == 65535
    levels, is_exact = to_levels(colors, white_level(colors, 65535), 255)
    assert is_exact and np.array_equal(levels, RGB // 16)


def test_a_few_colors_among_black_are_no_strays():
    colors = np.zeros((100_000, 3), np.uint16)
    colors[:10] = 50_001
    assert guess_range(colors) == 65535


@given(st.lists(st.integers(0, 70_000) | st.integers(0, 300), min_size=1, max_size=200), st.integers(1, 50))
def test_batches_give_the_guess_of_the_whole(values, size):
    colors, census = np.repeat(values, 3).reshape(-1, 3), ColorCensus()
    for start in range(0, len(colors), size):
        census.add(colors[start : start + size])
    assert census.color_range() == guess_range(colors)


@pytest.mark.parametrize(
    "batches",
    [
        [with_colors(RGB / 255), with_colors(RGB / 1)],
        [with_colors(RGB / 1), with_colors(RGB / 255)],
        [with_colors(RGB.astype("u2"), 255), with_colors(RGB * np.uint16(257), 65535)],
        [with_colors(RGB.astype("u2"), 255), with_colors(RGB * np.uint16(257))],
    ],
)
def test_batches_on_different_scales_are_refused(batches, tmp_path):
    with pytest.raises(pcac.DataLossError, match="one scale"), pcac.open(tmp_path / "a.pcac", "w") as writer:
        for batch in batches:
            writer.write(batch)
    assert not list(tmp_path.iterdir())


def palette():
    return np.random.default_rng(0).integers(0, 256, (8, 3), np.uint8)[RGB[:, 0] % 8]


@pytest.mark.parametrize("options", [{"q": 16}, {"q": 1}, {"psnr": 45}, {"q": 2, "keep_order": False}], ids=str)
@pytest.mark.parametrize(
    "colors", [palette(), RGB, SURFACE.positions.astype(np.uint8)], ids=["palette", "photo", "xyz"]
)
def test_a_lossy_file_is_no_larger_than_the_exact_one(colors, options):
    cloud = with_colors(colors).take(np.random.default_rng(0).permutation(len(RGB)))
    exact = pcac.encode(cloud, keep_order=options.get("keep_order", True))
    assert len(pcac.encode(cloud, **options)) <= len(exact) + 20
