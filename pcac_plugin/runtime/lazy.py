"""The lock to hold around an import inside a function.

Two threads that enter a package such as numba by different submodules can each find the other's half imported, and
then both fail for good.
"""

import os
import threading

importing = threading.RLock()

if hasattr(os, "register_at_fork"):  # a child must not start with an import half done
    os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)
