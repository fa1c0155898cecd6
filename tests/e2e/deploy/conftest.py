import shutil
import subprocess

import pytest

from containers import import_image, prepared, remove_everything
from harness import ROOT


@pytest.fixture(scope="session")
def wheel():
    return prepared("HANGDOG_WHEEL")


@pytest.fixture(scope="session")
def engine():
    subprocess.check_call(["docker", "info"], stdout=subprocess.DEVNULL)
    with pytest.MonkeyPatch.context() as patch:
        # BuildKit would leave a cache behind that has no label to remove it by.
        patch.setenv("DOCKER_BUILDKIT", "0")
        yield
    remove_everything()


@pytest.fixture(scope="session")
def debian_11(engine):
    """An image that stands in for each public one. Its pip installs only from /wheels."""
    settings = ("ENV PIP_NO_INDEX=1", "ENV PIP_FIND_LINKS=/wheels")
    return import_image(prepared("HANGDOG_DEBIAN_11"), *settings)


@pytest.fixture(scope="session")
def checkout(wheel, tmp_path_factory):
    """A copy of what deploy/ needs, with the wheel in dist/."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("deploy", "examples"):
        ignore = shutil.ignore_patterns("secrets", "*.override.*", ".env")
        shutil.copytree(ROOT / name, folder / name, ignore=ignore)
    shutil.copy(ROOT / ".dockerignore", folder)
    (folder / "dist").mkdir()
    shutil.copy(wheel, folder / "dist")
    return folder
