"""Decode mutated conformance vectors whose checksums, sizes and index are repaired, with numba's bounds checks on.

    PYTHONPATH=spec:tests python -m conformance.fuzz CASES [--first N] [--compare] [--vectors PATTERN]

Each case must give a cloud or a PcacError, without a warning and without hanging. A case depends only on its number
and the vectors. With --compare, the reference decoder must give the same cloud or also reject the file.
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import argparse
import collections
import faulthandler
import json
import random
import re
import struct
import sys
import traceback
import warnings
import zlib
from typing import NamedTuple

from conformance import crafting as c, suite
from conformance.mutation import mutated
from reference_decoder import container
from reference_decoder.header import Coder

MAX_POINTS = 600  # of a seed
MAX_BYTES = 1 << 17  # of a case's cloud, so that a mutated shape cannot take long
HANG_SECONDS = 600  # enough to compile on a busy machine
WORDS = (
    b'0 -1 1 255 1e999 4294967296 99999999999999999999 null true [] {} [ ] , " dict tuple bytes scalar U1 M8 O'.split()
)


class Seed(NamedTuple):
    parts: list[c.Part]  # all but the index
    chunks: dict[int, dict]  # the arguments of `crafting.chunk`, by place in `parts`


def seed_of(data):
    parts, chunks = [], {}
    for tag, payload, _ in list(container.checked_parts(data))[:-1]:
        if tag == b"HEAD":
            fields = 1 + len(container.Header.parse(payload).attributes)
        if tag == b"CHNK":
            found = container.Chunk.parse(payload)
            streams = [(stream.kind % fields, stream.kind // fields, stream.data) for stream in found.streams]
            place = {key: found[key] for key in ("count", "number", "start", "label")}
            chunks[len(parts)] = {"streams": streams, "fields": fields, **place}
            parts.append(c.chunk(**chunks[len(parts)]))
        else:
            parts.append(
                c.Part(tag, payload, bytes([container.Order.parse(payload).chunks]) if tag == b"ORDR" else b"")
            )
    return Seed(parts, chunks)


def with_changed_chunk(seed, rng, seeds):
    parts, (at, chunk) = list(seed.parts), rng.choice(list(seed.chunks.items()))
    donated = [stream for other in rng.choice(seeds).chunks.values() for stream in other["streams"]]
    streams, (_, new_coder, new_data) = list(chunk["streams"]), rng.choice(donated or [(0, Coder.COLUMNS, b"")])
    field, coder, data = streams.pop(which := rng.randrange(len(streams))) if streams else (which := 0, new_coder, b"")
    if rng.random() < 0.85:
        streams.insert(which, (field, coder, mutated(data, rng, new_data)))
    else:
        streams[which:which] = rng.sample([(field, coder, data), (field, new_coder, new_data)], rng.randrange(3))
    chunk = chunk | {"streams": streams}
    if len(seed.chunks) == 1 and rng.random() < 0.3:
        chunk["count"] = rng.choice([1, 2, 3, 17, 33, rng.randint(1, chunk["count"] + 9)])
        count = struct.pack("<Q", chunk["count"])
        parts = [part._replace(payload=count + part.payload[8:]) if part.tag == b"HEAD" else part for part in parts]
    parts[at] = c.chunk(**chunk)
    return parts


def with_changed_part(seed, rng):
    parts, at = list(seed.parts), rng.randrange(len(seed.parts))
    tag, payload, entry = parts[at]
    if tag == b"meta" and rng.random() < 0.9:
        value = container.Value.parse(payload)
        unpacked = zlib.decompress(value.packed, wbits=-15)
        text, data = unpacked[: value.text_bytes], unpacked[value.text_bytes :]
        cut = rng.randrange(len(text))
        text, data = rng.choice(
            [(text[:cut] + rng.choice(WORDS) + text[cut + rng.randrange(3) :], data), (text, mutated(data, rng))]
        )
        parts[at] = c.meta(text, data)
    else:
        kept = 8 * (tag == b"HEAD")  # a count that disagrees is refused before anything else is tried
        cut = rng.randint(kept, len(payload))
        parts[at] = c.Part(tag, payload[:cut] + mutated(payload[cut:], rng), entry)
    return parts


def case(number, seeds):
    rng = random.Random(number)
    seed = rng.choice(seeds)
    parts = (
        with_changed_chunk(seed, rng, seeds) if seed.chunks and rng.random() < 0.75 else with_changed_part(seed, rng)
    )
    index = c.index(*parts[[part.tag for part in parts].index(b"HEAD") + 1 :])
    return c.parts(*parts, index._replace(payload=mutated(index.payload, rng)) if rng.random() < 0.02 else index)


def run(data, compare):
    found = suite.package_outcome(data, threads=1, max_bytes=MAX_BYTES)
    if compare:
        expected = suite.reference_outcome(data, max_bytes=MAX_BYTES)
        assert found == expected or ("error" in found and "error" in expected), f"{found}, not {expected}"
    return found.get("error", "decoded")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--vectors", default="", help="mutate only the vectors whose names match this expression")
    arguments = parser.parse_args()
    names = suite.names_up_to(MAX_POINTS, invalid=False)
    seeds = [seed_of(suite.read(name)) for name in names if re.search(arguments.vectors, name)]
    warnings.simplefilter("error")
    outcomes = collections.Counter()
    for number in range(arguments.first, arguments.first + arguments.cases):
        if outcomes.total() % 100 == 0:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            outcomes[run(case(number, seeds), arguments.compare)] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"case {number}: {traceback.format_exc(limit=-3)}", file=sys.stderr)
    print(json.dumps(outcomes))
    sys.exit("failed" in outcomes)


if __name__ == "__main__":
    main()
