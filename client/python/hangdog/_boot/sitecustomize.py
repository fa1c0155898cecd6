"""Python runs this at start-up, because `hangdog run` puts its folder on PYTHONPATH.

Most Python processes are no ranks, so it does next to nothing until one imports torch. Any
Python may run it, so its syntax is that of 2.7 too.
"""

import os
import sys

_BOOT = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_BOOT)


def _watch():  # type: () -> None
    if sys.version_info < (3, 8):  # noqa: UP036
        _notice_once("this Python is older than 3.8, so the job runs unwatched")
        return
    try:
        if _is_subinterpreter():
            return
        __import__("hangdog._adapter", fromlist=["install"]).install(os.environ["HANGDOG_RUN_DIR"])
    except Exception as error:
        _notice_once("the job runs unwatched: " + repr(error))


def _is_subinterpreter():  # type: () -> bool
    """The probe and the recorder are the process's, and belong to its first interpreter."""
    ctypes = __import__("ctypes")
    current = getattr(ctypes.pythonapi, "PyInterpreterState_Get", None)
    if current is None:
        return False
    # Prototypes of our own, since others may use those of pythonapi.
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p)
    main = ctypes.pythonapi.PyInterpreterState_Main
    return bool(ctypes.cast(current, address)() != ctypes.cast(main, address)())


def _admit_agent():  # type: () -> None
    """Yama keeps one tracer a process, so ours is named before the program can name one."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
            if scope.read(1) != b"1":
                return
        library = os.path.join(_PACKAGE, "lib", "libhangdog_probe.so")
        __import__("ctypes").CDLL(library).hangdog_probe_admit_agent()
    except Exception:
        # Then the process writes its own stacks.
        return


def _notice_once(text):  # type: (str) -> None
    """As report_failure in _adapter/probe.py, which may be what cannot be imported."""
    try:
        os.unlink(os.path.join(os.environ["HANGDOG_RUN_DIR"], "notice-pending"))
        os.write(2, ("hangdog: " + text + "\n").encode("utf-8", "replace"))
    except (KeyError, OSError):
        return


class _Finder(object):  # noqa: UP004
    """Waits for torch, and finds hangdog for a Python in which it is not installed."""

    waiting = True

    def find_module(self, name, path=None):  # type: (str, object) -> None
        if name == "torch" and self.waiting:
            self.waiting = False
            _watch()

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name == "hangdog":
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])
        self.find_module(name)
        return None


def _run_the_hidden_sitecustomize():  # type: () -> None
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        # Python 2 empties a module that nothing refers to.
        globals()["_ours"] = ours


def _start():  # type: () -> None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _BOOT]
    if os.path.isdir(os.environ.get("HANGDOG_RUN_DIR", "")):
        _admit_agent()
        finder = _Finder()
        sys.meta_path.insert(0, finder)  # type: ignore[arg-type]
        # A process that is meant to be a rank can fail before it gets to import torch.
        if "RANK" in os.environ or "--multiprocessing-fork" in getattr(sys, "argv", ()):
            finder.find_module("torch")
    _run_the_hidden_sitecustomize()


_start()
