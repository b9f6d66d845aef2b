"""The Open3D plugin. Its modules load on first use, so that `pcac --help` does not pay for them."""

from pcac_plugin.runtime import lazy

__getattr__, __dir__, __all__ = lazy.exports(__name__)
