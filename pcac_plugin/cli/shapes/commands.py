"""The commands of `pcac shapes`. Each imports what it needs when it runs, so that help and searches start quickly."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pcac_plugin import shapes as library
from pcac_plugin.cli import console, flags
from pcac_plugin.cli.common import force_option, json_option, stacked
from pcac_plugin.cli.shapes.outputs import ShapeOutputs, check_target, report_written, save_vectors
from pcac_plugin.model.errors import PcacError, UnsupportedError
from pcac_plugin.shapes.files import files_under, is_pcac
from pcac_plugin.shapes.weights import DEFAULT_MODEL, FIRST_MODEL, shipped_models

if TYPE_CHECKING:
    from pcac_plugin.shapes.embedding import Embedding
    from pcac_plugin.shapes.inputs import Collection
    from pcac_plugin.shapes.pictures import ShapePanel
    from pcac_plugin.shapes.sampling import Up
    from pcac_plugin.shapes.searching import SearchResults

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SOURCE = click.Path(exists=True, path_type=Path)
TARGET = click.Path(dir_okay=False, path_type=Path)

model_option = click.option(
    "-m",
    "--model",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Weights from `train`, or 1.0 for that release's, in place of the default model.",
)
up_option = click.option(
    "--up",
    type=click.Choice(["y", "z"]),
    help="The axis that points upward in your clouds. By default, what a file's embedding records, or else z.",
)
picture_option = click.option("--picture", type=TARGET, help="Also draw the shapes, to a .png, .svg or .pdf file.")
outputs_argument = click.argument("targets", metavar="OUTPUT...", type=TARGET, nargs=-1, required=True)
common_options = stacked(model_option, up_option, force_option)

_MOST_DRAWN = 28


@click.group()
def shapes() -> None:
    """Search, preview and complete clouds by their shape.

    \b
      pcac shapes embed scans/                  store an embedding in each .pcac file
      pcac shapes search chair.ply scans/       the ten most like it
      pcac shapes preview scans/a.pcac a.png    its shape, from the head of the file

    An OUTPUT is a picture (.png, .jpg, .svg, .pdf) or a cloud (.pcac, .ply and so on), as its suffix says.
    """


@shapes.command()
@click.argument("sources", metavar="SOURCE...", type=SOURCE, nargs=-1, required=True)
@click.option("-o", "--output", type=TARGET, help="Save the vectors to this .npz or .npy file, and change no source.")
@picture_option
@common_options
def embed(
    sources: Sequence[Path], output: Path | None, picture: Path | None, model: Path | None, up: Up | None, force: bool
) -> None:
    """Store embeddings in .pcac files, or print or save them.

    A SOURCE is a cloud, a mesh or a folder. A .pcac file gains about 570 bytes, and its points are copied as they
    are. Other formats have no place for an embedding, so theirs is printed as JSON. An embedding by release 1.0
    is brought up to date; replacing that of any other model takes --force.
    """
    from pcac_plugin.shapes.inputs import SUFFIXES

    suffixes = SUFFIXES if output else (".pcac",)
    files = [str(file) for path in sources for file in (files_under(path, suffixes) if path.is_dir() else [path])]
    if not files:
        raise ValueError(f"{sources[0]}: there are no {'clouds or meshes' if output else '.pcac files'} in it")
    if output:
        check_target(output, (".npz", ".npy"), force, *sources)
    outputs = ShapeOutputs.of_picture(picture, force, beside_results=output is None)
    done = _embed_files(files, library.load_model(model), up, store=output is None, force=force)
    if done and output:
        save_vectors(output, done)
    if done and picture:
        drawn = list(done.items())[:_MOST_DRAWN]
        outputs.draw([_preview_panel(Path(file).name, embedding, model) for file, embedding in drawn])
    console.say(f"embedded {len(done):,} of {console.plural(len(files), 'file')}", err=True)
    if len(done) < len(files):
        sys.exit(1)


@shapes.command()
@click.argument("query", type=FILE)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-n", "--count", type=click.IntRange(1), default=10, show_default=True, help="How many to list.")
@picture_option
@json_option
@common_options
def search(
    query: Path,
    folder: Path,
    count: int,
    picture: Path | None,
    as_json: bool,
    model: Path | None,
    up: Up | None,
    force: bool,
) -> None:
    """List the .pcac files most like a cloud or mesh.

    Only the embeddings at the heads of the files in and below FOLDER are read. A similarity of 1 is the same shape.
    """
    outputs = ShapeOutputs.of_picture(picture, force, beside_results=True)
    results = library.search(query, folder, count, model, up=up)
    for match in results.matches:
        if as_json:
            console.say_json(match._asdict())
        else:
            console.say(f"{match.similarity:6.3f}  {match.path}")
    _report_left_out(results)
    if not results.matches:
        raise ValueError(
            f"{folder}: no other file has an embedding of the query's model; `pcac shapes embed` adds them"
        )
    if picture:
        from pcac_plugin.shapes.inputs import shape_of
        from pcac_plugin.shapes.pictures import ShapePanel

        panels = [ShapePanel(query.name, "the query, as given", shape_of(query, up)[0])]
        for path, similarity in results.matches[: _MOST_DRAWN - 1]:
            if embedding := library.stored_embedding(path):
                panels.append(_preview_panel(f"{Path(path).name}  {similarity:.2f}", embedding, model))
        outputs.draw(panels)


@shapes.command()
@click.argument("source", type=FILE)
@outputs_argument
@common_options
def preview(source: Path, targets: Sequence[Path], model: Path | None, up: Up | None, force: bool) -> None:
    """Reconstruct 2,048 points from a .pcac file's embedding alone."""
    outputs = ShapeOutputs.checked(targets, force, source)
    outputs.write(library.preview(source, model))
    if outputs.pictures and (embedding := library.stored_embedding(source)):
        panel = _preview_panel(source.name, embedding, model)
        outputs.draw([panel._replace(up=up or panel.up)])


@shapes.command()
@click.argument("source", type=FILE)
@outputs_argument
@click.option(
    "--drop", metavar="NAMES", multiple=True, help="Leave these out, if the output's format cannot hold them."
)
@common_options
def complete(
    source: Path, targets: Sequence[Path], drop: tuple[str, ...], model: Path | None, up: Up | None, force: bool
) -> None:
    """Add points where a piece of a shape is missing.

    The given points are kept as they are. New ones are a guess, and have the attribute `generated` set to 1.
    """
    outputs = ShapeOutputs.checked(targets, force, source)
    whole = library.complete(source, model, up=up)
    new = whole.attributes["generated"] == 1
    console.say(f"added {console.plural(int(new.sum()), 'point')}")
    outputs.write_cloud(whole, flags.names(drop))
    if outputs.pictures:
        from pcac_plugin.shapes.pictures import completion_figure

        outputs.save(completion_figure(source.name, whole.positions[~new], whole.positions[new], _up_of(source, up)))


@shapes.command()
@click.argument("first", type=FILE)
@click.argument("last", type=FILE)
@outputs_argument
@click.option("--steps", type=click.IntRange(2, 200), default=7, show_default=True, help="Both ends included.")
@common_options
def interpolate(
    first: Path, last: Path, targets: Sequence[Path], steps: int, model: Path | None, up: Up | None, force: bool
) -> None:
    """Pass from one shape to another.

    A cloud OUTPUT such as morph.ply becomes morph-0.ply, morph-1.ply and so on.
    """
    outputs = ShapeOutputs.checked(targets, force, first, last, steps=steps)
    clouds = library.interpolate(first, last, steps, model, up=up)
    outputs.write(*clouds)
    if outputs.pictures:
        from pcac_plugin.shapes.pictures import RECONSTRUCTION, ShapePanel

        titles = [first.name, *(f"{step / (steps - 1):.0%} of the way" for step in range(1, steps - 1)), last.name]
        up = _up_of(first, up)
        outputs.draw([ShapePanel(title, RECONSTRUCTION, each, up) for title, each in zip(titles, clouds, strict=True)])


@shapes.command("from-image")
@click.argument("image", type=FILE)
@outputs_argument
@common_options
def from_image(image: Path, targets: Sequence[Path], model: Path | None, up: Up | None, force: bool) -> None:
    """Guess a shape from one picture.

    IMAGE shows one upright object on a plain or transparent background. The cloud has a radius of about 1.
    """
    outputs = ShapeOutputs.checked(targets, force, image)
    up = up or "z"
    points = library.from_image(image, model, up=up)
    outputs.write(points)
    if outputs.pictures:
        from pcac_plugin.shapes.pictures import RECONSTRUCTION, ShapePanel
        from pcac_plugin.shapes.silhouettes import read_image, thumbnail

        given = ShapePanel(image.name, "as given", thumbnail(read_image(image)))
        outputs.draw([given, ShapePanel("a guess at its shape", RECONSTRUCTION, points, up)])


@shapes.command()
@click.argument("source", type=SOURCE)
@click.argument("picture", type=TARGET)
@click.option("--perplexity", type=click.FloatRange(1), default=40, show_default=True, help="Of t-SNE.")
@json_option
@common_options
def cluster(
    source: Path, picture: Path, perplexity: float, as_json: bool, model: Path | None, up: Up | None, force: bool
) -> None:
    """Map a folder or .npz of shapes by t-SNE.

    Dots are coloured by subfolder or label. --json prints the place of each.
    """
    outputs = ShapeOutputs.of_picture(picture, force, beside_results=as_json)
    network, found = library.load_model(model), _collect(source, up, training=False)
    from pcac_plugin.shapes.operations import embed_shapes, map_vectors
    from pcac_plugin.shapes.pictures import cluster_figure

    places = map_vectors(embed_shapes(found.shapes, network), perplexity)
    outputs.save(cluster_figure(places, found.groups))
    if as_json:
        for name, group, place in zip(found.names, found.groups, places.tolist(), strict=True):
            console.say_json({"name": name, "group": group, "place": place})


@shapes.command(context_settings={"show_default": True})
@click.argument("source", type=SOURCE)
@click.argument("output", type=TARGET)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=10, help="How long to train.")
@click.option(
    "--size",
    type=click.Choice(["small", "paper", "attention"]),
    default="small",
    help="The network; paper needs a GPU.",
)
@click.option("--width", type=click.Choice(["256", "512"]), default="512", help="The length of an embedding.")
@click.option("--rotate", is_flag=True, help="Turn shapes about z at random, for clouds that face any way.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@up_option
@force_option
def train(source: Path, output: Path, width: str, up: Up | None, force: bool, **settings: Any) -> None:
    """Train a model on a folder of clouds or meshes, or an .npz.

    OUTPUT is a .safetensors file, and a loss plot goes beside it. If training is interrupted, the same command
    carries on from OUTPUT.checkpoint.
    """
    check_target(output, (".safetensors",), force)
    plot = output.with_suffix(".loss.png")
    outputs = ShapeOutputs.of_picture(plot, force)
    found = _collect(source, up, training=True)
    console.say(f"training on {console.plural(len(found.shapes), 'shape')}", err=True)
    kinds = found.groups if len(set(found.groups)) > 1 else None
    distances = library.train(found.shapes, output, width=int(width), kinds=kinds, progress=True, **settings)
    report_written(output, "a model")
    from pcac_plugin.shapes.pictures import loss_figure

    outputs.save(loss_figure(distances))


def _embed_files(
    files: Sequence[str], network: library.Model, up: Up | None, *, store: bool, force: bool
) -> dict[str, Embedding]:
    """Embed each file that can be, and complain of the others."""
    done = {}
    with console.progress_bar("embedding", "files") as progress:
        for number, file in enumerate(files):
            progress(number, len(files))
            try:
                done[file] = (
                    _store_or_print(file, network, up, force) if store else library.describe(file, network, up=up)
                )
            except (PcacError, OSError, ValueError) as error:
                console.complain(console.describe(error, file))
    return done


def _store_or_print(file: str, network: library.Model, up: Up | None, force: bool) -> Embedding:
    if not is_pcac(file):
        embedding = library.describe(file, network, up=up)
        console.say_json({"path": file, "model": embedding.model.hex(), "vector": embedding.vector.tolist()})
        return embedding
    if not force and (old := library.stored_embedding(file)) and old.model != network.hash:
        shipped = shipped_models()
        if (shipped.get(old.model), shipped.get(network.hash)) != (FIRST_MODEL, DEFAULT_MODEL):
            raise UnsupportedError(f"it has an embedding of model {old.model.hex()}; --force replaces it")
    embedding = library.store(file, network, up=up)
    console.say(f"wrote an embedding into {file}", err=True)
    return embedding


def _preview_panel(title: str, embedding: Embedding, model: Path | None) -> ShapePanel:
    from pcac_plugin.shapes.pictures import RECONSTRUCTION, ShapePanel

    return ShapePanel(title, RECONSTRUCTION, library.preview(embedding, model), embedding.frame.up)


def _up_of(source: Path, up: Up | None) -> Up:
    from pcac_plugin.shapes.inputs import shape_of

    return up or (shape_of(source)[1].up if is_pcac(source) else "z")


def _report_left_out(results: SearchResults) -> None:
    for error in results.errors:
        console.complain(error)
    for files, reason in (
        (results.without_embedding, "no embedding"),
        (results.other_model, "another model's embedding"),
    ):
        if files:
            console.complain(f"left out {console.plural(len(files), 'file')} with {reason}, such as {files[0]}")


def _collect(source: Path, up: Up | None, *, training: bool) -> Collection:
    found = library.collect(source, up=up, training=training, progress=sys.stderr.isatty())
    for reason in found.skipped:
        console.complain(f"left out {reason}")
    return found
