"""What a LAS header says of its points, and which must outlive a change of format: what their GPS times count from."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats import names
from pcac_plugin.formats.job import WriteJob

TYPE, OFFSET = "gps_time_type", "gps_time_offset"  # keys of the metadata
WEEK, STANDARD = "week", "standard"
STANDARD_BIT, OFFSET_BIT = 0x01, 0x40  # of the header's global encoding
TIMES = struct.Struct("<ddH")  # what LAS 1.5 adds to the header: the last time, the first, and the offset
WAVEFORMS_ID = 65535

_WEEK_SECONDS = 7 * 24 * 3600
_WITHOUT_METADATA = (".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".txt", ".bin", ".pcd.bin", ".npy")


class Clock(NamedTuple):
    """Week time counts from the start of a week. Standard time counts from 1980, less an offset of 10^9 seconds."""

    type: str | None  # None if nothing states it
    offset: int | None  # in 10^6 seconds, if LAS 1.5 states one


def clock_of(metadata: Mapping[str, Any]) -> Clock:
    """From the metadata's own keys, or else from the LAS header that the cloud came with."""
    facts = _facts(metadata)
    if TYPE in metadata or OFFSET in metadata:
        clock = Clock(metadata.get(TYPE, STANDARD), metadata.get(OFFSET))
        if clock.type not in (WEEK, STANDARD) or (clock.offset is not None and clock.offset not in range(1 << 16)):
            raise ValueError(f"{TYPE} must be {WEEK!r} or {STANDARD!r} and {OFFSET} 0 to 65535, not {tuple(clock)}")
        return clock
    if "version" not in facts:
        return Clock(None, None)
    encoding, times = facts.get("global_encoding", 0), facts.get("header_padding", b"")
    if encoding & OFFSET_BIT and facts["version"][1] >= 5 and len(times) >= TIMES.size:
        return Clock(STANDARD, TIMES.unpack_from(times)[2])
    return Clock(STANDARD if encoding & STANDARD_BIT else WEEK, None)


def type_shown_by(first: float, last: float) -> str:
    """Standard times lie within a week's range only for one week of 2011. A flight may run on past a week's end."""
    return STANDARD if first < 0 or last > 2 * _WEEK_SECONDS else WEEK


def is_waveforms(record: dict[str, Any]) -> bool:
    """Whether an extended record holds waveform samples. Writers disagree on its user name."""
    return record["id"] == WAVEFORMS_ID or "is_waveforms" in record


def has_waveforms(metadata: Mapping[str, Any]) -> bool:
    return any(map(is_waveforms, _facts(metadata).get("evlrs", ())))


def collect(job: WriteJob) -> dict[str, Any]:
    """The metadata that stands for the header's clock. Waveform samples cannot leave LAS unless they are dropped."""
    if not job.suffix.endswith((".las", ".laz")) and has_waveforms(job.first.metadata):
        job.lose("waveforms", "the waveform samples 'waveforms'")
    times = next((values for name, values in job.first.attributes.items() if names.key(name) == "gpstime"), None)
    if times is None or (clock := clock_of(job.first.metadata)).type is None:
        return {}
    if clock.offset is None and job.suffix in _WITHOUT_METADATA and not _would_pass_for_week(clock, times):
        return {TYPE: None}
    return {key: value for key, value in zip((TYPE, OFFSET), clock, strict=True) if key not in job.drop}


def _facts(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return metadata["las"] if isinstance(metadata.get("las"), dict) else {}


def _would_pass_for_week(clock: Clock, times: np.ndarray) -> bool:
    return clock.type == STANDARD and bool(times.any()) and type_shown_by(times.min(), times.max()) == WEEK
