"""Convert every point cloud under a folder to .pcac, exactly. A second run skips what is done.

python examples/convert_folder.py scans/ packed/
"""

import sys
from pathlib import Path

import pcac_plugin as pcac

source, target = map(Path, sys.argv[1:])
files = [path for path in sorted(source.rglob("*")) if path.suffix.lower() in {".ply", ".pcd", ".las", ".laz"}]
pairs = [(path, target / path.relative_to(source).with_suffix(".pcac")) for path in files]

failures = 0
for outcome in pcac.convert_many(pairs):
    if outcome.error:
        print(outcome.error, file=sys.stderr)
        failures += 1
    elif not outcome.skipped:
        print(f"{outcome.target}: {outcome.source_bytes:,} to {outcome.target_bytes:,} bytes")
sys.exit(failures > 0)
