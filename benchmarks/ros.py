"""The size of recordings as .pcac, against their PointCloud2 messages each compressed by zstd -3.

    python -m benchmarks.ros RECORDING...

Every file is decoded to a recording again, whose messages must have the original's bytes.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import zstandard

import pcac_plugin as pcac
from benchmarks.scores import print_table
from pcac_plugin.formats.ros.reading import open_recording

EFFORTS = ("instant", "fast", "default")


def messages_of(path: Path) -> list[bytes]:
    with open_recording(path, path.suffix) as recording:
        return [bytes(message.data) for message in recording.messages(recording.choose(None).name)]


def measure(path: Path, folder: Path) -> list[str]:
    messages, packed, restored = messages_of(path), folder / "a.pcac", folder / f"a{path.suffix}"
    rival_bytes = sum(len(zstandard.compress(message, 3)) for message in messages)
    row = [path.name, str(len(messages)), f"{sum(map(len, messages)):,}", f"{rival_bytes:,}"]
    for effort in EFFORTS:
        size_bytes = pcac.convert(path, packed, effort=effort).target_bytes
        pcac.convert(packed, restored)
        if messages_of(restored) != messages:
            raise SystemExit(f"{path}: the messages did not come back at {effort}")
        row.append(f"{size_bytes:,} ({size_bytes / rival_bytes:.1%})")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path, nargs="+", help=".bag, .mcap or .db3 files with one cloud topic")
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(path, Path(folder)) for path in parser.parse_args().recordings]
    print_table(["Recording", "Messages", "Their bytes", "zstd -3", *(f"`{effort}`" for effort in EFFORTS)], rows)


if __name__ == "__main__":
    main()
