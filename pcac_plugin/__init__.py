"""Store point clouds exactly, or with a chosen loss, in the .pcac format.

Each public name is listed in __init__.pyi and imported on first use, so that importing the package costs nothing.
"""

from pcac_plugin.runtime import lazy

__getattr__, __dir__, __all__ = lazy.exports(__name__)
