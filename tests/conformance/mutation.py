"""Random damage to bytes, for the fuzzers."""


def mutated(data, rng, other=b""):
    """Changes favour the start, where parameters are."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randint(0, min(len(data), rng.choice([4, 12, 40, len(data)])))
        if rng.random() < 0.6 and at < len(data):
            data[at] ^= 1 << rng.randrange(8)
        else:
            size = rng.choice([0, 1, 1, 2, 8, 100])
            new = rng.choice([rng.randbytes(size), bytes(size), b"\xff" * size, other[at : at + size]])
            data[at : at + rng.choice([0, size, size, len(data)])] = new
    return bytes(data)
