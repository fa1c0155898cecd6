"""Builds C++ programs against an installed hangdog, away from the checkout."""

import shutil
import subprocess

from harness import HANGDOG, ROOT

BUILD = HANGDOG.parents[3]
EXAMPLES = ROOT / "examples/native"


def install(folder):
    """Gives the prefix, which has been moved since."""
    if (BUILD / "CMakeCache.txt").exists():
        subprocess.check_call(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    else:
        shutil.copytree(HANGDOG.resolve().parents[4], folder / "first", symlinks=True)
    return (folder / "first").rename(folder / "moved here")


def build(source, target, prefix, *other_prefixes):
    folder = shutil.copytree(source, prefix.parent / target)
    prefixes = ";".join(map(str, (prefix, *other_prefixes)))
    configure = ["cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefixes}"]
    flags = "-DCMAKE_CXX_FLAGS=-std=c++17 -Wall -Wextra -Wpedantic -Werror"
    subprocess.check_call([*configure, "-G", "Ninja", flags])
    subprocess.check_call(["cmake", "--build", folder / "build", "--target", target])
    return folder / "build" / target
