"""Ctrl-C and SIGTERM end the process within a second, and leave no unfinished file.

Python raises KeyboardInterrupt only between the main thread's instructions, and a kernel can run for half a minute.
So a second thread watches for the signal too, and ends the process if the main one has not done so in time.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from pcac_plugin.runtime import atomic

EXIT_CODE = 128 + signal.SIGINT

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 0.4  # for the main thread to unwind: to clear its progress bar, and to leave a cluster
_leaving = threading.Lock()


@contextlib.contextmanager
def ending_promptly(*, watch: bool = True) -> Iterator[None]:
    """End the process if a signal interrupts the block. Without `watch`, the block takes what time it needs."""
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _unwind)
    listener, alarm = socket.socketpair()
    if watch:
        alarm.setblocking(False)
        signal.set_wakeup_fd(alarm.detach(), warn_on_full_buffer=False)
        threading.Thread(target=_watch, args=[listener], daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        _leave()


def _unwind(number: int, frame: object) -> None:
    for each in _SIGNALS:  # a second signal does not wait for the unwinding
        signal.signal(each, lambda *_: _leave())
    raise KeyboardInterrupt


def _watch(listener: socket.socket) -> None:
    while listener.recv(1)[0] not in _SIGNALS:  # Python sends the number of every signal that it handles
        pass
    time.sleep(_GRACE_SECONDS)
    _leave()


def _leave() -> NoReturn:
    """Exit without joining the threads that are still coding."""
    try:
        atomic.discard_unfinished()
        if _leaving.acquire(blocking=False):
            os.write(sys.stderr.fileno(), b"\n" * sys.stderr.isatty() + b"pcac: interrupted\n")
    finally:
        os._exit(EXIT_CODE)
