"""How closely `psnr=` and `bpp=` are met, and at what cost over an encode at the q that they find.

`python -m benchmarks.targets CLOUD...`
"""

from __future__ import annotations

import argparse
import io
import time
from pathlib import Path

import pcac_plugin as pcac
from benchmarks.scores import print_table
from pcac_plugin.analysis.metrics import color_psnr

TARGETS = ("psnr", 32.0), ("psnr", 42.0), ("bpp", 0.2), ("bpp", 1.5)


def measure(cloud: pcac.Cloud, name: str, value: float) -> list[str]:
    """The q, what it reached, and the CPU time as a multiple of a plain encode's."""
    started = time.process_time()
    data = pcac.encode(cloud, **{name: value})
    searched, info = time.process_time(), pcac.info(io.BytesIO(data))
    pcac.encode(cloud, q=info.q)
    ratio = (searched - started) / (time.process_time() - searched)
    if name == "psnr":
        reached = color_psnr(cloud.attributes["colors"], pcac.decode(data).attributes["colors"], info.color_range).y
    else:
        reached = 8 * sum(stream.size_bytes for stream in info.streams if stream.field == "colors") / len(cloud)
    return [f"{name}={value:g}", f"{info.q:g}", f"{reached:.4g}", f"{ratio:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clouds", type=Path, nargs="+")
    rows = []
    for path in parser.parse_args().clouds:
        cloud = pcac.read(path)
        pcac.encode(cloud, q=32)  # loads the kernels
        rows += [[path.name, *measure(cloud, name, value)] for name, value in TARGETS]
    print_table(["Cloud", "Target", "q", "Reached", "Times an encode"], rows, text_columns=2)


if __name__ == "__main__":
    main()
