"""The vectors of spec/conformance, and a decoder's outcome as their manifest writes it.

Run as a module, this decodes the named vectors with the package and prints the outcomes as JSON.
"""

import hashlib
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

import pcac_plugin as pcac

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "spec" / "conformance"
MANIFEST = FOLDER / "manifest.json"
FRAMES_MANIFEST = FOLDER / "frames.json"
ERRORS = {pcac.CorruptError: "corrupt", pcac.UnsupportedError: "unsupported", pcac.LimitError: "limit"}
# Compiling every kernel takes minutes, so all tests that need them compiled otherwise share this one way.
OTHERWISE_COMPILED = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}


def vectors(manifest=MANIFEST):
    return json.loads(manifest.read_text(encoding="ascii"))


def partial_reads():
    """The name, attributes and expected outcome of each read of some attributes."""
    return [
        (name, each["attributes"], each["expect"])
        for name, entry in vectors().items()
        for each in entry.get("reads", ())
    ]


def names_up_to(points, invalid=True):
    counts = {name: entry["expect"].get("positions") for name, entry in vectors().items()}
    return [name for name, found in counts.items() if (found["array"][1][0] <= points if found else invalid)]


def run_module(name, *arguments, **variables):
    """What a module of this folder prints, as JSON, in a new process with these environment variables."""
    variables["PYTHONPATH"] = os.pathsep.join(str(ROOT / folder) for folder in ("", "spec", "tests"))
    command = [sys.executable, "-m", f"conformance.{name}", *arguments]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def read(name):
    return (FOLDER / name).read_bytes()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def described(value):
    match value:
        case np.ndarray():
            return {"array": [value.dtype.str, list(value.shape), sha256(value.tobytes())]}
        case np.generic():
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        case bytes():
            return {"bytes": value.hex()}
        case float():
            return {"float": struct.pack("<d", value).hex()}
        case int() if abs(value) >= 2**53:
            return {"integer": str(value)}
        case dict():
            return {"dict": [described(part) for item in value.items() for part in item]}
        case tuple():
            return {"tuple": described(list(value))}
        case list():
            return [described(item) for item in value]
    return value


def outcome_of(cloud):
    return {name: described(getattr(cloud, name)) for name in ("positions", "attributes", "metadata")}


def package_outcome(data, **keywords):
    try:
        return outcome_of(pcac.decode(data, **keywords))
    except pcac.PcacError as error:
        return {"error": ERRORS[type(error)]}


def reference_outcome(data, **keywords):
    from reference_decoder import container, errors

    try:
        return outcome_of(container.decode(data, **keywords))
    except errors.Rejected as error:
        return {"error": type(error).__name__.lower()}


if __name__ == "__main__":
    threads, *names = sys.argv[1:]
    print(json.dumps({name: package_outcome(read(name), threads=int(threads)) for name in names}))
