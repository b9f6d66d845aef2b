"""Archive a survey tile as .pcac, restore it, and let laspy confirm that every record is the same.

python examples/laz_round_trip.py tile.laz tile.pcac restored.laz
"""

import sys

import laspy

import pcac_plugin as pcac

original, archive, restored = sys.argv[1:]

packed = pcac.convert(original, archive)  # in batches, so the tile need not fit in memory
pcac.convert(archive, restored)
print(f"{packed.count:,} points: {packed.source_bytes:,} bytes as LAZ, {packed.target_bytes:,} as .pcac")

if laspy.read(original).points.array.tobytes() != laspy.read(restored).points.array.tobytes():
    sys.exit("the records differ")
print("every record is the same")
