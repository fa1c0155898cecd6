"""The local connection to a relay: a Unix socket, or on Windows a named pipe.

Ctrl-C interrupts a read, and so does `abort` from another thread. One that has broken raises
OSError, and one that stays silent for too long raises PipeTimeout.
"""

from __future__ import annotations

import sys


class PipeTimeout(Exception):
    pass


if sys.platform == "win32":
    import _winapi
    import time

    _POLL_MS = 200
    _BUSY_TIMEOUT_S = 30
    # SECURITY_SQOS_PRESENT at the anonymous level: the pipe's owner cannot act as this user.
    _NO_IMPERSONATION = 0x00100000

    class Pipe:
        # Overlapped, since nothing interrupts the read of a pipe that open() has opened.
        def __init__(self, name: str) -> None:
            self._aborted = False
            access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
            flags = _winapi.FILE_FLAG_OVERLAPPED | _NO_IMPERSONATION
            deadline = time.monotonic() + _BUSY_TIMEOUT_S
            while True:
                try:
                    self._handle = _winapi.CreateFile(
                        name, access, 0, _winapi.NULL, _winapi.OPEN_EXISTING, flags, _winapi.NULL
                    )
                    return
                except OSError as error:
                    if error.winerror != _winapi.ERROR_PIPE_BUSY or time.monotonic() > deadline:
                        raise
                time.sleep(0.01)

        def write(self, data: bytes, timeout: float | None) -> None:
            while data:
                operation, _ = _winapi.WriteFile(self._handle, data, overlapped=True)
                data = data[self._finish(operation, timeout) :]

        def read_some(self, size: int, timeout: float | None) -> bytes:
            operation, _ = _winapi.ReadFile(self._handle, size, overlapped=True)
            self._finish(operation, timeout)
            return operation.getbuffer() or b""

        def _finish(self, operation: _winapi.Overlapped, timeout: float | None) -> int:
            start = time.monotonic()
            try:
                while _winapi.WaitForSingleObject(operation.event, _POLL_MS):
                    if self._aborted:
                        raise ConnectionAbortedError
                    if timeout is not None and time.monotonic() - start > timeout:
                        raise PipeTimeout
            except BaseException:
                operation.cancel()
                raise
            finally:
                count, _ = operation.GetOverlappedResult(True)
            return count

        def abort(self) -> None:
            self._aborted = True

        def close(self) -> None:
            _winapi.CloseHandle(self._handle)

else:
    import contextlib
    import errno
    import math
    import os
    import socket
    import struct

    from .._system import Descriptor

    # A program may have given SIGPIPE back its power to kill.
    _NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

    class _Socket(socket.socket):
        def __del__(self) -> None:
            # Only Pipe.close may close it.
            self.detach()

    class Pipe:
        def __init__(self, name: str) -> None:
            self._socket = _Socket(socket.AF_UNIX)
            self._descriptor = Descriptor(self._socket.fileno())
            self._timeout: float | None = None
            try:
                self._socket.settimeout(None)
                self._socket.connect(name)
            except BaseException:
                self.close()
                raise

        def write(self, data: bytes, timeout: float | None) -> None:
            rest = memoryview(data)
            try:
                while rest:
                    rest = rest[self._ready(timeout).send(rest, _NO_SIGNAL) :]
            except BlockingIOError:
                raise PipeTimeout from None

        def read_some(self, size: int, timeout: float | None) -> bytes:
            try:
                return self._ready(timeout).recv(size)
            except BlockingIOError:
                raise PipeTimeout from None

        def _ready(self, timeout: float | None) -> socket.socket:
            if not self._descriptor.is_own():
                raise OSError(errno.EBADF, os.strerror(errno.EBADF))
            if timeout != self._timeout:
                # Python's own timeout waits and then reads, and the number may be reused between.
                limit = struct.pack("ll", math.ceil(timeout or 0), 0)
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    self._socket.setsockopt(socket.SOL_SOCKET, option, limit)
                self._timeout = timeout
            return self._socket

        def abort(self) -> None:
            with contextlib.suppress(OSError):
                self._ready(self._timeout).shutdown(socket.SHUT_RDWR)

        def close(self) -> None:
            if self._descriptor.is_own():
                self._socket.close()
            else:
                self._socket.detach()
