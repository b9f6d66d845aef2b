import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.formats import numbers
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError


@given(arrays(st.sampled_from(["f4", "f8", "i1", "u2", "i8", "u8"]), st.integers(1, 30)))
def test_numbers_read_back_exactly(values):
    words = [numbers.join(cell[:, None]).decode() for cell in numbers.spell(values).T]
    found = np.array(list(map(float if values.dtype.kind == "f" else int, words)), values.dtype)
    assert_array_equal(found, values)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(values[values == 0]))


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,intensity\n1.5,2,-3.25,7\n4,5.5,6,8\n",
        '\ufeff"X","Y","Z","Intensity"\r\n"1.5","2","-3.25","7"\r\n"4","5.5","6","8"',
        "Scan 12 of 14\n\nX (m);Y (m);Z (m);INTENSITY;\n1,5;2;-3,25;7;\n;;;;\n4;5,5;6;8;\n",
        "sep=|\nintensity|z|y|x\n7|\u22123.25|2|1.5\n8|6|5.5|4\n\n",
        "//X,Y,Z,Intensity\n2\n1.5 2 -3.25 7\n# a remark\n4   5.5 6 8\n",
        "1.5\t2\t-3.25\t7\r4\t5.5\t6\t8\r",
        "x y z intensity\nm m m -\n1.5 2 -3.25 7 # first\n4 5.5 6 8\n",
        "X [m] Y [m] Z [m] Intensity\n1.5 2 -3.25 7\n4 5.5 6 8\n",
        "Latitude,Longitude,Elevation,Intensity\n2,1.5,-3.25,7\n5.5,4,6,8\n",
        "0,1,2,3\n1.5,2.0,-3.25,7\n4.0,5.5,6.0,8\n",
        "1,5 2 -3,25 7\n4 5,5 6 8\n",
        "1.5 , 2 , -325e-2 , 7,\n+4 , 5.5 , 6 , 8,\n",
    ],
)
def test_tables_as_people_save_them(text, save, through):
    cloud = formats.read(save(text, ".txt"))
    for found in (cloud, through(cloud, ".txt")):
        assert found.positions.tolist() == [[1.5, 2, -3.25], [4, 5.5, 6]]
        assert {name: values.tolist() for name, values in found.attributes.items()} == {"intensity": [7, 8]}


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        (".csv", "x;y;z\n1,234;2,500;3\n", "decimal comma or a thousands separator"),
        (".csv", "x,y,z\n1,2,3\n#DIV/0!,2,3\n", "line 3, column 1"),
        (".csv", "x,y,z,kind\n1,2,3,tree\n", "line 2, column 4 .*'tree'"),
        (".csv", "x,y,z\n1,2,3\n1,2\n", "line 3 does not have"),
        (".csv", "range,azimuth,tilt\n1,2,3\n", "names no x, y and z"),
        (".csv", "x,y,z,a,a\n1,2,3,4,5\n", "'a' is used twice"),
        (".csv", "x,y,z\n1,2,3\n".encode("utf-16"), "UTF-8"),
        (".csv", "", "empty"),
        (".csv", "x,y,z,a\nERR,2,3,4\n", "line 2, column 1 .*'ERR'$"),
        (".csv", "x,y,z\n1,2,3\n########,2,3\n", "line 3, column 1"),
        (".xyz", "1 2 3\n######## 2 3\n", "line 2, column 1"),
        (".csv", "########,2,3\n1,2,3\n", "line 1, column 1"),
        (".csv", "x,y,z\n#WERT!,2,3\n", "line 2, column 1"),
        (".csv", "x,y,z\nERR,ERR,ERR\n1,2,3\n", "line 2, column 1 .*'ERR'$"),
        (".csv", "x,y,z\nno,data,here\n1,2,3\n", "line 2, column 1"),
        (".csv", "ERR,ERR,ERR\n1,2,3\n", "line 1, column 1"),
        (".csv", "1,51.5,40.25,3.5\n2,52.5,41.25,3.25\n", "point number"),
        (".xyz", "1 2 oops\n1 2 3\n", "line 1, column 3"),
        (".xyz", "1 2 3 10 20 30 40\n", "column 4 or 5"),
        (".pts", "3\n1 2 3\n4 5 6\n", "states 3 points, but has 2"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(suffix, text, cause, save):
    with pytest.raises(PcacError, match=cause):
        formats.read(save(text, suffix))


@pytest.mark.parametrize(
    ("suffix", "rest", "attributes"),
    [
        (".xyz", "0.5", ["intensity"]),
        (".xyz", "10 20 30", ["colors"]),
        (".xyz", "0.6 0 -0.8", ["normals"]),
        (".xyz", "0.3 10 20 30", ["intensity", "colors"]),
        (".xyz", "10 20 30 255", ["colors", "alpha"]),
        (".xyz", "10 20 30 0.6 0 0.8", ["colors", "normals"]),
        (".xyz", "-1.5 2.5", ["column_4", "column_5"]),
        (".xyzn", "10 20 30", ["normals"]),
        (".xyzrgb", "1 0 0", ["colors"]),
        (".pts", "5 10 20 30", ["intensity", "colors"]),
    ],
)
def test_columns_without_a_header(suffix, rest, attributes, save):
    cloud = formats.read(save(f"1 2 3 {rest}\n", suffix))
    assert list(cloud.attributes) == attributes
    assert_array_equal(np.loadtxt(save(cloud, suffix)), np.loadtxt([f"1 2 3 {rest}"]))


def test_columns_can_be_named_and_skipped(save):
    cloud = formats.read(save("P1,2,1,3,tree,9\nP2,5,4,6,lamp post,8\n", ".csv"), "_,y,x,z,_,code")
    assert cloud.positions.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.attributes["code"].tolist() == [9, 8]


def test_pts_sections_gaps_and_long_integers(save):
    assert len(formats.read(save("1\n1 2 3\n2\n4 5 6\n7 8 9\n", ".pts"))) == 3
    cloud = formats.read(save(f"x,y,z,gap,time\n1,2,3,,{2**60 + 1}\n1,2,3,0.5,7\n", ".csv"))
    assert_array_equal(cloud.attributes["gap"], [np.nan, 0.5])
    assert cloud.attributes["time"].tolist() == [2**60 + 1, 7]


def test_colors_that_look_like_normals_get_a_header(through):
    cloud = Cloud(np.zeros((2, 3)), {"colors": np.uint8([[1, 0, 0], [0, 0, 0]])})
    assert list(through(cloud, ".xyz").attributes) == ["colors"]


def test_a_name_stays_text(save):
    path = save(Cloud(np.zeros((1, 3)), {"=1+1,\n": [5]}), ".csv")
    assert path.read_text().splitlines()[0] == "x,y,z,%3D1+1%2C%0A"
    assert list(formats.read(path).attributes) == ["=1+1,\n"]


def table_text(*columns):
    return "".join(" ".join(map(str, row)) + "\n" for row in zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("order", ["x y z r g b label", "x y z label r g b", "point x y z", "point x y z r g b"])
def test_the_suggested_columns_give_the_right_values(order, save, rng):
    positions, colors = rng.random((200, 3)), rng.integers(0, 256, (200, 3))
    columns = dict(zip("xyzrgb", [*positions.T, *colors.T], strict=True))
    columns |= {"label": rng.integers(0, 13, 200), "point": np.arange(200) + 1000}
    path = save(table_text(*map(columns.get, order.split())), ".txt")
    with pytest.raises(PcacError) as caught:
        formats.read(path)
    [suggestion] = re.findall("columns='(.*?)'", str(caught.value))
    cloud = formats.read(path, suggestion)
    assert_array_equal(cloud.positions, positions)
    assert_array_equal(cloud.attributes.get("colors", colors), colors)
    assert "intensity" not in cloud.attributes


@pytest.mark.parametrize("text", ["name,x,y,z,code\nP1,1,2,3,tree\n", "P1,1,2,3,tree\n"])
def test_the_advice_on_text_columns_works(text, save):
    with pytest.raises(PcacError, match=r"columns='_,x,y,z,_'$"):
        formats.read(save(text, ".csv"))
    assert formats.read(save(text, ".csv"), "_,x,y,z,_").positions.tolist() == [[1, 2, 3]]


def test_only_a_measurement_is_called_intensity(save, rng):
    for column, name in [
        (rng.integers(0, 2000, 500), "intensity"),
        (rng.random(500), "intensity"),
        (rng.integers(0, 20, 500), "column_4"),
        (np.repeat(rng.permutation(100), 5), "column_4"),
        (np.cumsum(rng.random(500)), "column_4"),
    ]:
        assert list(formats.read(save(table_text(*rng.random((3, 500)), column), ".txt")).attributes) == [name]


def test_a_gap_does_not_round_long_integers(save):
    text = f"x,y,z,time\n1.0,2.0,3.0,nan\n1.0,2.0,3.0,{2**60 + 1}\n"
    cloud = formats.read(save(text.replace("nan", ""), ".csv"))
    assert cloud.attributes["time"].tolist() == [0, 2**60 + 1]
    assert cloud.attributes["time__missing"].tolist() == [True, False]
    assert save(cloud, ".csv").read_text() == text


def test_no_type_depends_on_the_batch(save):
    rows = "1,2,3,4,5,6,7,8,9\n" * 40_000 + f"1,2,3,0.5,{2**40},{2**64 - 1},7,8,300\n"
    path = save(f"x,y,z,a,b,c,r,g,B\n{rows}".replace(",b,", ",d,"), ".csv")
    batches, whole = list(formats.read_batches(path, 15_000)), formats.read(path)
    assert list(map(len, batches)) == [15_000, 15_000, 10_001]
    assert [values.dtype.name for values in whole.attributes.values()] == ["float64", "int64", "uint64", "uint16"]
    for name, values in whole.attributes.items():
        assert_array_equal(np.concatenate([batch.attributes[name] for batch in batches]), values, strict=True)
        assert batches[0].attributes[name].dtype == values.dtype


def test_a_first_row_of_gaps_is_a_point(save):
    assert_array_equal(formats.read(save("x,y,z\nNA,NA,NA\n1,2,3\n", ".csv")).positions, [[np.nan] * 3, [1, 2, 3]])


def test_the_gps_time_type_travels_as_a_column(through):
    cloud = Cloud(np.zeros((2, 3)), {"gps_time": [1.5, 2.5]}, {"gps_time_type": "standard"})
    found = through(cloud, ".csv")
    assert (list(found.attributes), found.metadata["gps_time_type"]) == (["gps_time"], "standard")


def test_colmap_points_keep_their_tracks(save):
    head = "# 3D point list with one line of data per point:\n"
    head += "#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
    rows = ["4 0.5 1.5 2.5 10 20 30 0.7 1 5 2 9\n", "9 3.5 4.5 5.5 40 50 60 0.4 1 6 2 8 3 4\n"]
    cloud = formats.read(save(head + "".join(rows), ".txt"))
    assert cloud.positions.tolist() == [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]]
    assert cloud.attributes["colors"].tolist() == [[10, 20, 30], [40, 50, 60]]
    assert save(cloud.take([1, 0]), ".txt").read_text() == head + rows[1] + rows[0]
