"""The local line to a relay: a Unix socket, or on Windows a named pipe.

Ctrl-C interrupts a read, and so does `abort` from another thread. A line that has broken raises
OSError, and one that stays silent for too long raises Silence.
"""

from __future__ import annotations

import sys


class Silence(Exception):
    pass


if sys.platform == "win32":
    import _winapi
    import time

    _LOOK_UP_MS = 200
    _BUSY_PATIENCE_S = 30
    # SECURITY_SQOS_PRESENT at the anonymous level: the pipe's owner cannot act as this user.
    _NO_IMPERSONATION = 0x00100000

    class Pipe:
        # Overlapped, since nothing interrupts the read of a pipe that open() has opened.
        def __init__(self, name: str) -> None:
            self._aborted = False
            access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
            flags = _winapi.FILE_FLAG_OVERLAPPED | _NO_IMPERSONATION
            deadline = time.monotonic() + _BUSY_PATIENCE_S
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

        def write(self, data: bytes, patience: float | None) -> None:
            while data:
                operation, _ = _winapi.WriteFile(self._handle, data, overlapped=True)
                data = data[self._finish(operation, patience) :]

        def read_some(self, most: int, patience: float | None) -> bytes:
            operation, _ = _winapi.ReadFile(self._handle, most, overlapped=True)
            self._finish(operation, patience)
            return operation.getbuffer() or b""

        def _finish(self, operation: _winapi.Overlapped, patience: float | None) -> int:
            start = time.monotonic()
            try:
                while _winapi.WaitForSingleObject(operation.event, _LOOK_UP_MS):
                    if self._aborted:
                        raise ConnectionAbortedError
                    if patience is not None and time.monotonic() - start > patience:
                        raise Silence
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
    import socket

    # A program may have given SIGPIPE back its power to kill.
    _NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

    class Pipe:
        def __init__(self, name: str) -> None:
            self._socket = socket.socket(socket.AF_UNIX)
            try:
                self._socket.settimeout(None)
                self._socket.connect(name)
            except BaseException:
                self._socket.close()
                raise

        def write(self, data: bytes, patience: float | None) -> None:
            self._set_patience(patience)
            try:
                self._socket.sendall(data, _NO_SIGNAL)
            except socket.timeout:
                raise Silence from None

        def read_some(self, most: int, patience: float | None) -> bytes:
            self._set_patience(patience)
            try:
                return self._socket.recv(most)
            except socket.timeout:
                raise Silence from None

        def _set_patience(self, patience: float | None) -> None:
            if patience != self._socket.gettimeout():
                self._socket.settimeout(patience)

        def abort(self) -> None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

        def close(self) -> None:
            self._socket.close()
