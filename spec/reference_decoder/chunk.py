"""chunk.md: the streams of a chunk."""

import functools
import math

import numpy as np

from reference_decoder import (
    camera,
    columns,
    fields,
    learned_color,
    lossy_color,
    octree,
    packed,
    planes,
    splats,
    upsampling,
)
from reference_decoder.columns import KnownColumn, Stream
from reference_decoder.entropy import Array
from reference_decoder.errors import Unsupported, require
from reference_decoder.fields import PERMUTATIONS, Field
from reference_decoder.header import Coder, Settings

ROUNDED = 4  # the profile


def decode(streams: list[tuple[int, int, bytes]], count: int, header: Settings, wanted: set[int]) -> list[Array | None]:
    """The wanted fields and those that they need, from the coder, field and data of each stream. Others are None."""
    own = [[(coder, data) for coder, field, data in streams if field == at] for at in range(len(header.fields))]
    lossy = [name for name, _, _ in header.fields].index("colors") if header.profile else None
    if lossy and (marks := [data for coder, data in own[lossy] if coder == Coder.EXACT_COLOR]):
        require(marks == [b""], "the mark of exact colours is not one empty stream")
        own[lossy].remove((Coder.EXACT_COLOR, b""))
        lossy = None

    needed = {0, *wanted}
    for number in reversed(range(len(own))):
        if number in needed:
            for coder, _ in own[number]:
                require(coder in list(Coder), f"coder {coder}", Unsupported)
            if number != lossy:
                needs = fields.read_dependencies(_columns_stream(dict(own[number])))
                needed |= {number - back for back in needs}

    chunk, arrays, rows = Chunk(count, header), [], slice(None)
    of_codes = Chunk(count, header)
    of_splats: dict[str | None, Array] = {}
    for number, (name, dtype, shape) in enumerate(header.fields):
        array = None
        if number not in needed:
            pass
        elif Coder.UPSAMPLING in dict(own[number]):
            require(number == 0 and len(own[0]) == 1, "upsampling is not the only stream of the positions")
            array = upsampling.decode(own[0][0][1], count, dtype, header)
        elif Coder.SPLATS in dict(own[number]) and number != lossy:
            require(len(own[number]) == 1, "a field of splats has another stream")
            of_splats = of_splats if number else splats.decode(own[0][0][1], count, header)
            require(name in of_splats and not (number and own[number][0][1]), "an attribute is not of the splats")
            array = of_splats[name]
        elif Coder.CAMERA in dict(own[number]):
            require(number == 0 and len(own[0]) == 1, "a camera is not the only stream of the positions")
            items = camera.Nesting(own[0][0][1], functools.partial(_only_attribute, header))
            array, row_positions, rows = camera.decode(items, count, dtype)
            chunk = Chunk(len(row_positions), header, row_positions)
        elif Coder.INTENSITY in dict(own[number]) and number != lossy:
            require(
                Coder.CAMERA in dict(own[0]) and len(own[number]) == 1, "an intensity has no camera or is not alone"
            )
            items = camera.Nesting(own[number][0][1], functools.partial(_only_attribute, header))
            array = camera.intensity(items, shape, dtype, chunk.positions)[rows]
        elif number == lossy and header.profile == ROUNDED:
            array = _planes(own[number], (count, *shape), dtype)
        elif number == lossy:
            require(Coder.PLANES not in dict(own[number]), "lossy colours have a stream of planes")
            array = lossy_color.decode(own[number], arrays[0], shape, dtype, header)
        elif Coder.PACKED in dict(own[number]):
            require(Coder.CAMERA not in dict(own[0]), "a camera's chunk has a packed field")
            of_codes.positions = chunk.positions
            coder_of_codes = of_codes if number else Chunk(count, header)
            array = _packed(number, own[number], coder_of_codes)
        else:
            array = chunk.exact_field(number, own[number], (chunk.count, *shape), dtype)[rows]
        arrays.append(array)
        if chunk.positions is None:
            chunk.positions = array
    return arrays


def _packed(number: int, streams: list[tuple[int, bytes]], of_codes: "Chunk") -> Array:
    (name, dtype, shape), count = of_codes.header.fields[number], of_codes.count
    others = [(coder, data) for coder, data in streams if coder != Coder.PACKED]
    require(len(others) == len(streams) - 1, "a field is packed twice")
    require(dtype.str == "<f4" and 0 not in shape, "a packed field is not of float32")
    palette = of_codes.header.palette if name == "f_rest" else b""

    def codes(code_shape: tuple[int, ...], code_type: str) -> Array:
        require(number > 0 or code_shape == shape, "positions come from a palette")
        return of_codes.exact_field(number, others, (count, *code_shape), np.dtype(code_type))

    return packed.decode(dict(streams)[Coder.PACKED], count, shape, palette, codes)


def _columns_stream(data: dict[int, bytes]) -> Stream:
    is_paced = Coder.PACED_COLUMNS in data
    return Stream(data.get(Coder.PACED_COLUMNS if is_paced else Coder.COLUMNS, b""), is_paced)


def _planes(streams: list[tuple[int, bytes]], shape: tuple[int, ...], dtype: np.dtype) -> Array:
    require([coder for coder, _ in streams] == [Coder.PLANES], "a field of planes has not just that stream")
    return planes.decode(streams[0][1], shape, dtype)


def _only_attribute(
    header: Settings, streams: list[tuple[int, bytes]], shape: tuple[int, ...], dtype: np.dtype, positions: Array
) -> Array:
    for coder, _ in streams:
        require(coder in list(Coder), f"coder {coder}", Unsupported)
    return Chunk(shape[0], header, positions).exact_field(1, streams, shape, dtype)


def rounded(positions: Array, step: float) -> Array:
    if positions.dtype.kind != "f":
        limits = np.iinfo(positions.dtype)
        w = max(min(math.floor(step), limits.max), 1)
        nearest = {v: (2 * v + w) // (2 * w) * w for v in positions.ravel().tolist()}
        rows = [
            [nearest[v] if limits.min <= nearest[v] <= limits.max else v for v in row] for row in positions.tolist()
        ]
        return np.array(rows, positions.dtype)
    n = round(min(1 / step, 2.0**53))
    factor, divisor = (1.0, float(n)) if n and 1 / n == step else (step, 1.0)
    with np.errstate(all="ignore"):
        m = np.rint(positions.astype(float) * divisor / factor)
        result = (m * factor / divisor + 0.0).astype(positions.dtype)
        return np.where(np.isfinite(result) & (abs(m) < 2**52), result, positions).astype(positions.dtype)


class Chunk:
    """The fields decoded so far."""

    def __init__(self, count: int, header: Settings, positions: Array | None = None) -> None:
        self.count, self.header, self.positions = count, header, positions
        self.sharing: dict[int, Field] = {}

    def exact_field(
        self, number: int, streams: list[tuple[int, bytes]], shape: tuple[int, ...], dtype: np.dtype
    ) -> Array:
        data = dict(streams)
        if Coder.PLANES in data:
            return _planes(streams, shape, dtype)
        learned = Coder.LEARNED_COLOR if number else Coder.OCTREE
        allowed = {Coder.PACED_COLUMNS} if Coder.PACED_COLUMNS in data else {Coder.COLUMNS, learned}
        require(len(data) == len(streams) and set(data) <= allowed, "a stream does not belong")
        stream = _columns_stream(data)
        if 0 in shape:
            self._needed(number, fields.read_dependencies(stream))
            return np.zeros(shape, dtype)

        field = Field(stream, shape, dtype)
        sources = [0, *self._needed(number, field.dependencies)]
        if Coder.OCTREE in data:
            table = self._voxels(field, data[Coder.OCTREE])
        elif Coder.LEARNED_COLOR in data:
            table = self._colors(field, data[Coder.LEARNED_COLOR])
        else:
            table = field.read_columns(self._positions(field), lambda: self._shared(sources, field))
        order = 0 if number else stream.number(0, 13)
        if order:
            require(field.width == 3 and field.n > 0, "there is an order but no points")
            table = table[_shuffle(stream, field.n) if order == 13 else _sort(table, order)]
        elif self._is_whole(field):
            self.sharing[number] = field
        return field.read_tail(table)

    def _needed(self, own: int, dependencies: list[int]) -> list[int]:
        numbers = [own - back for back in dependencies]
        require(all(number > 0 for number in numbers), "a field needs one that is not an attribute")
        return numbers

    def _is_whole(self, field: Field) -> bool:
        return field.height == self.count and not field.has_holes

    def _shared(self, sources: list[int], field: Field) -> list[KnownColumn]:
        others = [self.sharing[number] for number in sources if number in self.sharing and self._is_whole(field)]
        return [column for other in others if other.lanes == field.lanes for column in other.known[:4]]

    def _positions(self, field: Field) -> Array | None:
        if self.positions is not None and field.height == self.count and self.positions.itemsize <= 8:
            with np.errstate(invalid="ignore"):  # a signalling NaN
                return self.positions[field.present].astype(float)
        return None

    def _voxels(self, field: Field, data: bytes) -> Array:
        stream, n = field.stream, field.n
        require(field.width == 3 and n > 0, "there is an octree but no points")
        origins, factors = np.array([stream.lattice() for _ in "xyz"]).T
        duplicates = stream.number(0, n - 1)
        forecast = self.header.motion and self.header.motion.forecast()
        cells = octree.decode(data, n - duplicates, self.header.model(), forecast)
        if duplicates:
            extra = columns.standalone(stream, n - duplicates)
            require(extra.min() >= 0 and sum(extra.tolist()) == duplicates, "the duplicates do not add up")
            cells = np.repeat(cells, 1 + extra, axis=0)
        return origins + factors * cells

    def _colors(self, field: Field, data: bytes) -> Array:
        positions = self._positions(field)
        require(self._is_whole(field) and field.width == 3, "learned colours are not three whole columns")
        require(positions is not None and np.isfinite(positions).all(), "learned colours lack finite positions")
        origins, factors = np.array([field.stream.lattice() for _ in "rgb"]).T
        return origins + factors * learned_color.decode(data, positions, self.header.model())


def _sort(table: Array, order: int) -> Array:
    permuted = table[:, PERMUTATIONS[(order - 1) % 6]]
    if order <= 6:
        return np.lexsort(permuted.T[::-1])
    require(table.min() >= 0 and table.max() < 2**20, "a Morton order has values out of range")
    return np.argsort(columns.morton_keys(permuted))


def _shuffle(stream: Stream, n: int) -> list[int]:
    rows = list(range(n))
    for i in range(n):
        last = n - 1 - i
        shift = max(last.bit_length() - 10, 0)
        high = stream.choice((last >> shift) + 1)
        draw = min((high << shift) + stream.bits(shift), last)
        rows[i], rows[i + draw] = rows[i + draw], rows[i]
    return rows
