"""`pcac info`: the facts of a .pcac file, of a file of frames, of any other format, and of a folder as a whole."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, sources
from pcac_plugin.cli.inspecting import files_argument, for_each

if TYPE_CHECKING:
    from pcac_plugin.api.foreign import ForeignReader
    from pcac_plugin.api.request import Request

Facts = dict[str, Any]  # as --json prints them


@click.command(cls=common.SectionedCommand, short_help="Show what files hold, and where their bytes go.")
@files_argument
@common.json_option
@common.stacked(flags.frames, flags.source_format, flags.columns, flags.max_bytes)
def info(names: Sequence[str], as_json: bool, **settings: Any) -> None:
    """Show what files in any format hold. Of a .pcac file no point is read; other formats are read through.

    A folder gets a line for each file, and their sum.
    """
    from pcac_plugin.api.request import Request

    request, found = Request.of(**flags.given(settings)), list[Facts]()
    inputs = (
        sources.cloud_files(names, prefer_pcac=True)
        if any(map(paths.is_folder, names))
        else list(map(paths.named_input, names))
    )
    is_brief = not all(each.is_named for each in inputs)

    def show(path: str, file: Any) -> bool:
        facts: Facts = {"file": path} | _facts_of(file, request)
        facts["bits_per_point"] = _bits_per_point(facts["size_bytes"], facts["count"])
        found.append(facts)
        if as_json:
            console.say_json(facts)
        else:
            _print(facts, is_brief)
        return True

    try:
        for_each(inputs, show)
    finally:
        if len(found) > 1 and not as_json:
            _print_sum(found)


def _facts_of(file: Any, request: Request) -> Facts:
    from pcac_plugin.api import files, frame_choice, recordings

    request = sources.request_for(file, request)
    if (suffix := recordings.recording_suffix(file, request.format)) is not None:
        return _recording_facts(file, suffix)
    if not files.reads_as_pcac(file, request.format):
        return _foreign_facts(file, request)
    if request.frame is None:
        with contextlib.suppress(pcac.FrameChoiceError), pcac.open(file, max_bytes=request.max_bytes) as reader:
            return _cloud_facts(reader)
    with pcac.open_frames(file, max_bytes=request.max_bytes) as frames:
        chosen = frame_choice.chosen_frames(request.frame, frames.names, getattr(file, "name", file))
        return _cloud_facts(frames.open(chosen[0])) if isinstance(request.frame, str) else _frames_facts(frames, chosen)


def _cloud_facts(reader: pcac.Reader | ForeignReader) -> Facts:
    """The members of Info under their own names, with bits per point beside each size."""
    from pcac_plugin.model import crs

    info = reader.info
    streams = [
        each._asdict() | {"bits_per_point": _bits_per_point(each.size_bytes, info.count)} for each in info.streams
    ]
    fields = [field._asdict() for field in info.fields]
    return vars(info) | {
        "model": info.model.hex(),
        "fields": fields,
        "streams": streams,
        "crs": crs.describe(reader.metadata),
    }


def _frames_facts(frames: pcac.FrameReader, chosen: range) -> Facts:
    """From the index and the first frame."""
    import numpy as np

    counts, names, times = frames.counts[chosen], frames.names, frames.times
    ticks = [int(np.asarray(times[at]).astype(np.int64)) for at in chosen if times[at] is not None]
    return {
        "frames": len(chosen),
        "count": int(counts.sum()),
        "size_bytes": int(frames.sizes_bytes[chosen].sum()),
        "counts": [int(counts.min()), int(counts.max())] if chosen else None,
        "names": [names[chosen[0]], names[chosen[-1]]] if chosen and names[chosen[0]] else None,
        "times": [min(ticks), max(ticks)] if ticks else None,
        "first_frame": _cloud_facts(frames.open(chosen[0])) if chosen else None,
    }


def _foreign_facts(file: Any, request: Request) -> Facts:
    from pcac_plugin.api.foreign import ForeignReader

    facts = _cloud_facts(ForeignReader(file, request.columns, request.format))
    return {name: facts[name] for name in ("count", "size_bytes", "fields", "bounds", "color_range", "crs")}


def _recording_facts(file: Any, suffix: str) -> Facts:
    from pcac_plugin.formats.ros.reading import open_recording

    with open_recording(file, suffix) as recording:
        return {"count": None, "size_bytes": _size_of(file), "topics": [topic._asdict() for topic in recording.topics]}


def _size_of(file: Any) -> int:
    from pcac_plugin.api.request import size_of

    return file.seek(0, os.SEEK_END) if hasattr(file, "seek") else size_of(file)


def _bits_per_point(size_bytes: int, count: int | None) -> float | None:
    return 8 * size_bytes / count if count else None


def _print(facts: Facts, is_brief: bool) -> None:
    contents = (
        console.plural(len(facts["topics"]), "topic") if "topics" in facts else console.plural(facts["count"], "point")
    )
    parts = [console.plural(facts[f"{noun}s"], noun) for noun in ("chunk", "frame") if f"{noun}s" in facts]
    console.say(f"{facts['file']}: {' in '.join([contents, *parts])}, {console.size(facts['size_bytes'])}")
    if is_brief:
        return
    if "topics" in facts:
        rows = [(topic["name"], topic["message_type"], f"{topic['messages']:,}") for topic in facts["topics"]]
        console.say_table([("topic", "type", "messages"), *rows], text_columns=2, indent="  ")
    elif "frames" in facts:
        _print_frames(facts)
    else:
        _print_cloud(facts)


def _print_frames(facts: Facts) -> None:
    if not facts["frames"]:
        return
    rows = [("points", "{:,} to {:,} a frame".format(*facts["counts"]))]
    if facts["count"]:
        rows.append(("size", f"{facts['bits_per_point']:.3f} bits/point"))
    if facts["names"]:
        rows.append(("names", "{} to {}".format(*facts["names"])))
    if facts["times"]:
        first, last = facts["times"]
        rate = f", {(facts['frames'] - 1) / (last - first) * 1e9:.3g} frames a second" if last > first else ""
        rows.append(("times", f"{(last - first) / 1e9:.3f} s from {first / 1e9:.3f}{rate}"))
    console.say_table(rows, text_columns=2, indent="  ")
    console.say()
    console.say("The first frame:")
    _print_cloud(facts["first_frame"])


def _print_cloud(facts: Facts) -> None:
    is_pcac = "streams" in facts
    rows = [("order", "kept" if facts["keep_order"] else "any")] if is_pcac else []
    rows += _place_rows(facts["bounds"], [facts["crs"]] if facts["crs"] else [])
    if any(field["name"] == "colors" for field in facts["fields"]):
        coding = [facts["profile"] or "lossless"] if is_pcac else []
        settings = [
            f"{name} = {facts[name]:.6g}" for name in ("psnr", "bpp", "q", "r", "alpha", "beta") if facts.get(name)
        ]
        rows.append(("colour", ", ".join([*coding, *settings, f"range {facts['color_range']}"])))
    if facts.get("resample"):
        rows.append(("resampled", f"on a grid with steps of {facts['resample']:g}"))
    if facts.get("splat_q"):
        rows.append(("splats", f"lossy, splat_q = {facts['splat_q']:g}"))
    if steps := ({"positions": facts["precision"]} if facts.get("precision") else {}) | facts.get("steps", {}):
        rows.append(("rounded", ", ".join(f"{name} to steps of {step:g}" for name, step in steps.items())))
    if facts.get("model"):
        rows.append(("model", facts["model"]))
    console.say_table(rows, text_columns=2, indent="  ")
    console.say()
    types = [("field", "type"), *((field["name"], _type_of(field)) for field in facts["fields"])]
    console.say_table(_size_rows(facts) if is_pcac else types, text_columns=3, indent="  ")


def _print_sum(found: list[Facts]) -> None:
    from pcac_plugin.model.bounds import union

    count, size_bytes = sum(facts["count"] or 0 for facts in found), sum(facts["size_bytes"] for facts in found)
    console.say(f"{console.plural(len(found), 'file')}: {console.plural(count, 'point')}, {console.size(size_bytes)}")
    systems = [facts.get("crs") for facts in found]
    rows = _place_rows(union(facts.get("bounds") for facts in found), systems if any(systems) else [])
    console.say_table(rows, text_columns=2, indent="  ")


def _place_rows(bounds: Any, systems: list[Facts | None]) -> list[tuple[str, str]]:
    rows = [("bounds", " to ".join("({:.9g}, {:.9g}, {:.9g})".format(*corner) for corner in bounds))] if bounds else []
    names = [
        "none" if each is None else each["name"] + (f" (EPSG:{each['epsg']})" if each["epsg"] else "")
        for each in systems
    ]
    return rows + [("crs", name) for name in dict.fromkeys(names)]


def _type_of(field: Facts) -> str:
    import numpy as np

    return np.dtype(field["dtype"]).name + "".join(f" x {side}" for side in field["shape"])


def _size_rows(facts: Facts) -> list[tuple[str, ...]]:
    parts = []
    for field in facts["fields"]:
        streams = [(each["coder"], each["size_bytes"]) for each in facts["streams"] if each["field"] == field["name"]]
        parts += [(field["name"], _type_of(field), coder, size) for coder, size in streams or [("", 0)]]
    parts += [
        (f"({name})", "", "", facts[f"{name}_bytes"]) for name in ("metadata", "overview") if facts[f"{name}_bytes"]
    ]
    parts.append(("(header, index)", "", "", facts["size_bytes"] - sum(part[-1] for part in parts)))
    parts.append(("total", "", "", facts["size_bytes"]))
    return [("field", "type", "stream", "bytes", "bits/point")] + [
        (*texts, f"{size:,}", f"{8 * size / facts['count']:.3f}" if facts["count"] else "") for *texts, size in parts
    ]
