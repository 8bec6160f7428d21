"""Building the image, and the commands that run it with as little as a cluster would give it."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pedecure import __version__

PROJECT = Path(__file__).resolve().parents[1]
IMAGE = f"pedecure:{__version__}"
_STAND_IN = "localhost/pedecure-base"

Command = list[str | Path]
# Folders of this machine by their path in the container. Only /out may be written to.
Mounts = Mapping[str, Path]


def find_engine() -> str:
    for engine in ("docker", "podman"):
        if shutil.which(engine) and _succeeds([engine, "info"]):
            return engine
    raise SystemExit("Neither Docker nor podman is running. Install or start one.")


def build_image(engine: str, scratch: Path, *, registry: bool) -> None:
    options = ["--format=docker"] if engine == "podman" else []
    if not registry:
        _bootstrap_base(engine, scratch)
        options += [f"--build-arg=BASE_IMAGE={_STAND_IN}", "--network=host"]
    if bundle := os.environ.get("PIP_CERT") or os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret=id=ca,src={bundle}")
    revision = subprocess.run(["git", "-C", PROJECT, "rev-parse", "HEAD"], capture_output=True, text=True)
    options.append(f"--build-arg=REVISION={revision.stdout.strip() or 'unknown'}")
    subprocess.run([engine, "build", "--quiet", *options, "--tag", IMAGE, PROJECT], check=True)


def _bootstrap_base(engine: str, scratch: Path) -> None:
    """A minimal Debian from its package mirror stands in for the official image."""
    if not _succeeds([engine, "image", "inspect", _STAND_IN]):
        archive, path = scratch / "base.tar", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        subprocess.run(["mmdebstrap", "--quiet", "--variant=minbase", "trixie", archive], check=True)
        subprocess.run([engine, "import", f"--change=ENV PATH={path}", archive, _STAND_IN], check=True)


def convert_image(engine: str, sif: Path) -> None:
    archive = sif.with_suffix(".tar")
    subprocess.run([engine, "save", "--output", archive, IMAGE], check=True)
    quick = "--mksquashfs-args=-comp gzip -Xcompression-level 1"
    subprocess.run(
        ["apptainer", "--silent", "build", "--force", quick, sif, f"docker-archive:{archive}"], check=True
    )
    archive.unlink()


def in_engine(engine: str, mounts: Mounts, *options: str) -> Command:
    """No network, no entry in /etc/passwd, and nothing writable but /out."""
    bare = ["--read-only-tmpfs=false", "--passwd=false"] if engine == "podman" else []
    limits = ["--network=none", "--read-only", "--user=12345", "--cap-drop=all", *bare]
    return [engine, "run", "--rm", *limits, *_bound("--volume", mounts), *options, IMAGE]


def in_apptainer(sif: Path, mounts: Mounts, *options: str) -> Command:
    unprivileged = ["--no-privs"] if os.getuid() == 0 else []
    return ["apptainer", "--silent", "run", *unprivileged, *_bound("--bind", mounts), *options, sif]


def _bound(flag: str, mounts: Mounts) -> list[str]:
    return [
        f"{flag}={folder}:{inside}:{'rw' if inside == '/out' else 'ro'}" for inside, folder in mounts.items()
    ]


def _succeeds(command: Command) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0
