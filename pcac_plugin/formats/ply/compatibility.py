"""What Open3D and PCL can read from a PLY's vertices."""

from __future__ import annotations

from pcac_plugin.formats import colors, fields
from pcac_plugin.model.cloud import Cloud

COMPRESSED_SPLATS = "pcac_plugin.formats.splats.compressed_ply"  # a format of its own, within PLY

# Open3D takes these names for a splat's or for its own, whatever they hold, and then fails.
STYLE = fields.NameStyle(reserved=r"(scale|rot|f_dc|f_rest)_(?![0-9])|(positions|colors|normals)$")

_INTEGERS = ("u1", "u2", "i4")  # Open3D's tensor reader skips the others


def readable_types(cloud: Cloud, attribute: str | None) -> tuple[str, ...]:
    """The types for an attribute, the best first; none if any will do."""
    values = fields.array_of(cloud, attribute)
    if attribute == "colors" and colors.has_rgb(cloud):
        return ("u1",)  # Open3D divides every type by 255, and PCL knows no other
    if attribute is None or (attribute == "normals" and fields.has_usual_names(cloud, attribute)):
        return ("f4", "f8")
    if attribute == "f_rest" and fields.has_usual_names(cloud, attribute):
        return ("f4",)
    if attribute == "alpha" and values.dtype == "u1" and not colors.has_rgb(cloud):
        return ("u2",)  # PCL would merge it into a colour that is not there
    if values.dtype.kind in "iu" and values.dtype.str[1:] not in _INTEGERS:
        return ("i4", "f8")
    return ()
