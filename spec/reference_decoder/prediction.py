"""frames.md, "Prediction": a chunk whose streams may use the previous frame."""

from reference_decoder import chunk
from reference_decoder.difference import Difference
from reference_decoder.entropy import Array
from reference_decoder.errors import require
from reference_decoder.header import Coder, Settings
from reference_decoder.motion import Motion


def decode(streams: list[tuple[int, int, bytes]], count: int, header: Settings, wanted: set[int], previous) -> list:
    """As `chunk.decode`. `previous` is the cloud of the frame before, or None."""
    predicting = [stream for stream in streams if stream[0] in (Coder.MOTION, Coder.DIFFERENCE)]
    require(previous is not None or not predicting, "there is no frame to predict from")
    require(len({field for _, field, _ in predicting}) == len(predicting), "a field is predicted twice")
    fields, motion, differences = list(header.fields), None, {}
    for coder, field, data in predicting:
        name, dtype, shape = fields[field]
        if coder == Coder.MOTION:
            require(field == 0, "an attribute has motion")
            motion = Motion(data, count, previous.positions, previous.attributes.get("colors"), previous.color_range)
        else:
            require(not header.profile or (field and name != "colors"), "lossy colours rule out these differences")
            before: Array | None = previous.attributes.get(name) if field else previous.positions
            differences[field] = Difference(data, (count, *shape), dtype, before)
            fields[field] = name, differences[field].coded_type, shape
    others = [stream for stream in streams if stream not in predicting]
    arrays = chunk.decode(others, count, header._replace(fields=fields, motion=motion), wanted)
    for field in differences.keys() & wanted:
        arrays[field] = differences[field].restore(arrays[field])
    return arrays
