"""Decode a .pcac file to a NumPy archive of `positions` and each attribute."""

import argparse
import io
import itertools
import os
import sys
import zipfile
from pathlib import Path

sys.path.pop(0)  # this folder, whose numbers.py would hide Python's
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from reference_decoder import container, frames, models
from reference_decoder.errors import Rejected


def archive(cloud: container.Cloud) -> bytes:
    """What `numpy.savez` would write, for any names. One that is taken gains underscores."""
    arrays = {"positions": cloud.positions}
    for name, values in cloud.attributes.items():
        key = name.encode(errors="backslashreplace").decode().replace("\0", "\\0")
        while key in arrays or (key != name and key in cloud.attributes):
            key += "_"
        arrays[key] = values
    with zipfile.ZipFile(file := io.BytesIO(), "w") as members:
        for key, values in arrays.items():
            with members.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser("reference_decoder", description=__doc__)
    parser.add_argument("source", type=Path, metavar="IN.pcac")
    parser.add_argument("target", type=Path, metavar="OUT.npz")
    parser.add_argument("--models", type=Path, default=models.PUBLISHED, metavar="FOLDER", help="where the models are")
    parser.add_argument("--max-bytes", type=int, metavar="N", help="the most to decode (1 GiB + 1,000 x the file)")
    parser.add_argument("--frame", type=int, default=0, metavar="N", help="which to decode, of a file of frames")
    arguments = parser.parse_args()
    try:
        if arguments.target.exists() and os.path.samefile(arguments.source, arguments.target):
            sys.exit(f"{arguments.source}: the output would replace the input")
        data = arguments.source.read_bytes()
        if not frames.holds_frames(data):
            cloud = container.decode(data, arguments.models, arguments.max_bytes)
        elif frame := next(itertools.islice(frames.decode(data, arguments.models), arguments.frame, None), None):
            cloud = frame.cloud
        else:
            sys.exit(f"{arguments.source}: there is no frame {arguments.frame}")
        arguments.target.write_bytes(archive(cloud))
    except Rejected as error:
        sys.exit(f"{arguments.source}: {type(error).__name__.lower()}: {error}")
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
