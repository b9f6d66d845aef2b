"""A script that calls gaussforge once: `library_process.py read|write FORMAT OUTPUT`, with its input on stdin.

It has a process of its own because the library prints to stdout, which may be the user's file, and can crash on a
damaged input. Reading gives a PLY. Writing takes the pickled dictionary that the library wants.
"""

import pickle
import sys
from pathlib import Path

SPZ_VERSION = 4

if __name__ == "__main__":
    import gaussforge

    action, kind, output = sys.argv[1:]
    if action == "read":
        result = gaussforge.GaussForge().convert(sys.stdin.buffer.read(), kind, "ply")
    else:
        result = gaussforge.GaussForge().write(pickle.load(sys.stdin.buffer), kind, spz_version=SPZ_VERSION)
    if "error" in result:
        sys.exit(result["error"])
    Path(output).write_bytes(result["data"])
