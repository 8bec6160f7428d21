"""What the image is built from agrees with the package's metadata."""

from configparser import ConfigParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pedecure import __version__

PROJECT = Path(__file__).parents[2]


def test_the_lock_file_covers_the_requirements():
    metadata = ConfigParser()
    metadata.read(PROJECT / "setup.cfg")
    lines = (PROJECT / "requirements.lock").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    wanted = metadata["options"]["install_requires"] + metadata["options.extras_require"]["dask"]
    for requirement in map(Requirement, wanted.strip().splitlines()):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"{requirement} is not locked. Run: make lock"


def test_the_image_is_labelled_with_this_version():
    assert f'org.opencontainers.image.version="{__version__}"' in (PROJECT / "Dockerfile").read_text()
