"""The default model, through the Python functions."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

import pcac_plugin as pcac
from pcac_plugin import shapes
from pcac_plugin.shapes.embedding import similarity
from pcac_plugin.shapes.silhouettes import read_image, silhouette_of
from pcac_plugin.shapes.weights import shipped_models

FAR = np.array([4e5, 6e6, 100])


def distance(cloud, other):
    return sum(np.mean(KDTree(a).query(b)[0] ** 2) for a, b in ((cloud, other), (other, cloud)))


def drawing(mode="RGB", paper="white", ink="navy"):
    """A table from the side."""
    image = Image.new(mode, (400, 300), paper)
    for box in ((50, 80, 350, 100), (60, 100, 75, 250), (325, 100, 340, 250)):
        ImageDraw.Draw(image).rectangle(box, ink)
    return image


def test_both_models_ship_within_17_megabytes_and_the_first_is_unchanged():
    assert sum(path.stat().st_size for path in shipped_models().values()) <= 17 * 10**6
    assert shapes.load_model("1.0").hash.hex() == "7f77fb6390796585"


def test_an_embedding_depends_on_the_shape_alone(make):
    points = make("chair", count=9000)
    vector = shapes.embed(points)
    assert (vector.shape, vector.dtype) == ((512,), np.float32)
    assert np.array_equal(vector, shapes.embed(pcac.Cloud(points[::-1])))
    assert np.allclose(vector, shapes.embed(points * 50 + FAR), atol=1e-3)
    others = np.stack([shapes.embed(make("chair", count=1500, draw=1)), shapes.embed(make("plant"))])
    again, different = similarity(others, vector[None])[:, 0]
    assert again > 0.9 > 0.5 > different


def test_the_default_model_finds_the_class_of_real_shapes(shared_data):
    with np.load(shared_data / "shapes" / "shapes.npz") as arrays:
        points, labels = arrays["points"][arrays["is_test"]], arrays["labels"][arrays["is_test"]]
    vectors = np.array([shapes.embed(cloud) for cloud in points])
    nearest = (similarity(vectors, vectors) - 2 * np.eye(len(vectors))).argmax(axis=1)
    assert np.mean(labels[nearest] == labels) >= 0.85


def test_a_preview_needs_only_the_first_600_bytes(make, tmp_path):
    points, path = make("table") * 20 + FAR, tmp_path / "a.pcac"
    pcac.write(path, pcac.Cloud(points), effort="fast")
    before = path.read_bytes()
    radius = shapes.store(path).frame.radius
    assert path.read_bytes().endswith(before[5:])
    assert np.array_equal(pcac.read(path).positions, points)
    path.write_bytes(path.read_bytes()[:600])
    assert distance(shapes.preview(path), points) < 0.008 * radius**2


def test_models_are_never_mixed(folder, other_model, make):
    shapes.store(folder / "TABLE.PCAC", other_model)
    with pytest.raises(pcac.UnsupportedError, match=r"TABLE.*model"):
        shapes.preview(folder / "TABLE.PCAC")
    results = shapes.search(make("table"), folder)
    assert (results.compared, results.other_model) == (2, [str(folder / "TABLE.PCAC")])
    results = shapes.search(folder / "chair.pcac", folder, model=other_model)
    assert [match.path for match in results.matches] == [str(folder / "TABLE.PCAC")]


def test_embeddings_of_release_1_0_are_previewed_and_searched_beside_new_ones(folder, make):
    shapes.store(folder / "TABLE.PCAC", "1.0")
    assert distance(shapes.preview(folder / "TABLE.PCAC"), make("table")) < 0.01
    for kind, name in (("table", "TABLE.PCAC"), ("chair", "chair.pcac")):
        results = shapes.search(make(kind, draw=1), folder)
        assert (results.compared, results.matches[0].path) == (3, str(folder / name))
    assert shapes.search(folder / "TABLE.PCAC", folder).compared == 2
    assert shapes.search(make("table"), folder, model="1.0").compared == 1


def test_a_file_remembers_that_y_is_up(folder, make):
    lying, path = make("chair", draw=1)[:, [0, 2, 1]] * (1, 1, -1) + (3, 4, 5), folder / "lying.pcac"
    pcac.write(path, pcac.Cloud(lying), effort="fast")
    shapes.store(path)
    assert shapes.search(path, folder, up="y").matches[0].similarity > 0.9
    shapes.store(path, up="y")
    assert shapes.store(path).frame.up == "y"
    assert shapes.search(path, folder).matches[0].similarity > 0.9
    assert distance(shapes.preview(path), lying) < 0.002
    assert distance(shapes.interpolate(path, path, 2)[0], lying) < 0.002


def test_an_embedding_is_not_written_once_its_cloud_has_changed(make, tmp_path):
    cloud = pcac.Cloud(make("chair"))
    cloud.metadata["embedding"] = shapes.describe(cloud).pack()
    pcac.write(tmp_path / "same.pcac", cloud, effort="fast")
    cloud.positions[:, 2] *= 2
    pcac.write(tmp_path / "moved.pcac", cloud, effort="fast")
    assert shapes.stored_embedding(tmp_path / "same.pcac") is not None
    assert shapes.stored_embedding(tmp_path / "moved.pcac") is None


def test_search_ranks_and_reports_what_it_left_out(folder, make):
    pcac.write(folder / "bare.pcac", pcac.Cloud(np.eye(3)))
    (folder / "broken.pcac").write_bytes(b"PCAC")
    results = shapes.search(make("plant", count=7000, draw=1) * 9, folder, count=2)
    assert results.matches[0].path == str(folder / "deep" / "plant.pcac")
    assert [match.similarity > 0.9 for match in results.matches] == [True, False]
    assert results.without_embedding == [str(folder / "bare.pcac")]
    assert ["broken.pcac" in error for error in results.errors] == [True]


def test_interpolation_moves_steadily_between_its_ends(make):
    first, last = make("chair"), make("table") + np.array([0.5, 0, 0])
    clouds = shapes.interpolate(first, last, steps=4)
    assert np.allclose(clouds[0], shapes.preview(shapes.describe(first)), atol=1e-5)
    assert (np.diff([distance(cloud, last) for cloud in clouds]) < 0).all()


def test_completion_is_closer_to_the_whole_than_its_input(make):
    wholes = [make(kind, seed) + FAR for kind in ("chair", "table", "vessel") for seed in range(3)]
    parts = [whole[whole[:, 0] + whole[:, 1] < np.quantile(whole[:, 0] + whole[:, 1], 0.65)] for whole in wholes]
    before = sum(map(distance, parts, wholes))
    assert sum(map(distance, [shapes.complete(part).positions for part in parts], wholes)) < 0.7 * before


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_completion_keeps_what_it_was_given(make, dtype):
    points = (make("vessel") * 500).astype(dtype)
    points = points[points[:, 0] < 20]
    given = pcac.Cloud(points, {"colors": np.full((len(points), 3), 7, np.uint8)}, {"note": "a"})
    whole = shapes.complete(given)
    assert len(whole) > len(given)
    assert whole.positions.dtype == dtype
    assert np.array_equal(whole.positions[whole.attributes["generated"] == 0], points)
    assert (whole.attributes["colors"] == 7).all()
    assert whole.metadata == {"note": "a"}


def test_a_picture_decides_the_proportions():
    wide, tall = (np.ptp(shapes.from_image(image), axis=0) for image in (drawing(), drawing().resize((100, 400))))
    assert wide[2] < wide[:2].max()
    assert tall[2] > tall[:2].max()


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("dark.jpg", drawing(paper="black", ink="orange")),
        ("clear.png", drawing("RGBA", (0, 0, 0, 0), "black")),
        ("palette.gif", drawing()),
        ("deep.png", Image.fromarray(np.asarray(drawing("L", 250, 90)).astype(np.uint16) * 257)),
        ("small.png", drawing().resize((120, 90))),
    ],
)
def test_a_silhouette_does_not_depend_on_how_the_picture_was_saved(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.mean(silhouette_of(read_image(tmp_path / name)) != silhouette_of(drawing())) < 0.05


def test_pictures_without_a_clear_object_are_refused():
    with pytest.raises(ValueError, match="no object"):
        shapes.from_image(Image.new("RGB", (50, 50), "white"))
    with pytest.raises(ValueError, match="background"):
        shapes.from_image(Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)))


def test_an_attention_model_refuses_pictures():
    with pytest.raises(pcac.UnsupportedError, match="cannot read pictures"):
        shapes.from_image(drawing(), shapes.load_model())


def test_clustering_puts_samplings_of_one_object_together(make):
    places = shapes.cluster(make(kind, draw=draw) for kind in ("chair", "plant", "table") for draw in range(4))
    assert np.array_equal(KDTree(places).query(places, [2])[1][:, 0] // 4, np.arange(12) // 4)
