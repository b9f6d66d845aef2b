"""Time `pcac shapes search` over 10,000 files: `python -m benchmarks.shapes.search FOLDER`.

FOLDER holds shapes/shapes.npz. Each file has the embedding of a different turned shape. Points are never read by a
search, so all the files share the coded points of one.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import pcac_plugin as pcac
from benchmarks.scores import print_table
from benchmarks.shapes.measures import turned_shapes
from pcac_plugin import shapes
from pcac_plugin.container.embedding import build_embedding_part
from pcac_plugin.container.layout import SIGNATURE
from pcac_plugin.shapes.operations import embed_shapes

FILES = 10_000
RUNS = 3
COMMAND = Path(sys.executable).with_name("pcac")


def fill(folder: Path, archive: Path) -> None:
    """Write the files, and query.ply, which holds the first one's points."""
    known, model = shapes.collect(archive).shapes, shapes.load_model()
    first = pcac.Cloud(known[0])
    pcac.write(folder / "query.ply", first)
    body, frame = pcac.encode(first, effort="fast").removeprefix(SIGNATURE), shapes.to_shape(known[0])[1]
    for numbers in np.array_split(np.arange(FILES), 100):
        turned = turned_shapes(known[numbers % len(known)], numbers // len(known))
        for number, vector in zip(numbers, embed_shapes(turned), strict=True):
            part = build_embedding_part(shapes.Embedding(model.hash, frame, vector).pack())
            (folder / f"{number}.pcac").write_bytes(SIGNATURE + part + body)


def time_search(query: Path, folder: Path) -> tuple[str, str]:
    """The least wall-clock and processor seconds of the whole command."""
    times = []
    for _ in range(RUNS):
        wall, processor = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([COMMAND, "shapes", "search", query, folder], check=True, stdout=subprocess.DEVNULL)
        times.append((time.perf_counter() - wall, sum(os.times()[2:4]) - processor))
    return tuple(f"{seconds:.2f}" for seconds in np.min(times, axis=0))


@click.command(help=__doc__)
@click.argument("folder", type=Path)
def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        files = Path(name)
        fill(files, folder / "shapes" / "shapes.npz")
        queries = {"a .pcac file with an embedding": "0.pcac", "a PLY file, which loads PyTorch": "query.ply"}
        rows = [(kind, *time_search(files / query, files)) for kind, query in queries.items()]
    print_table((f"Query against {FILES:,} files", "Wall, s", "Processor, s"), rows)


if __name__ == "__main__":
    main()
