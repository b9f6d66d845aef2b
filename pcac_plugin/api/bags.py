"""Write frames as a ROS 2 bag: a folder with one file of messages, and a metadata.yaml that describes it."""

from __future__ import annotations

import dataclasses
import errno
import os

from pcac_plugin.api.batch import attempt
from pcac_plugin.api.convert import outline
from pcac_plugin.api.request import Conversion, Request
from pcac_plugin.container.source import File
from pcac_plugin.formats import ros
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.atomic import replacing
from pcac_plugin.runtime.tasks import Progress


def write_bag(source: File, folder: str, request: Request, overwrite: bool, progress: Progress | None) -> Conversion:
    """The messages go to an MCAP file if they came from ROS 2's MCAP, and else to a database."""
    writing = lazy.load("pcac_plugin.formats.ros.writing")
    suffix = writing.storage_for(outline(source, request))
    storage = os.path.join(folder, f"{os.path.basename(os.path.abspath(folder))}_0{suffix}")
    description = os.path.join(folder, ros.BAG_DESCRIPTION)
    if os.path.exists(description) and not os.path.exists(storage) and not overwrite:
        raise FileExistsError(errno.EEXIST, "File exists and describes another bag", description)
    outcome = attempt(source, storage, dataclasses.replace(request, to=suffix), overwrite, progress)
    if outcome.error is None and not (outcome.skipped and os.path.exists(description)):
        with replacing(description) as file:
            file.write(writing.describe_bag(storage))
    return outcome
