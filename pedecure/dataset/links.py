"""Say why a link leads nowhere: its content was never fetched, or it lies outside a container's mounts."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from pedecure.errors import MissingInputError


def require_targets(paths: Iterable[Path]) -> None:
    dangling = [path for path in paths if not os.access(path, os.F_OK)]
    if dangling:
        more = f" The same holds for {len(dangling) - 1} more of the selected files." if dangling[1:] else ""
        raise MissingInputError(_explanation(dangling[0]) + more)


def require_target(path: Path) -> None:
    require_targets([path])


def _explanation(link: Path) -> str:
    target = Path(os.path.realpath(link))
    if ".git/annex/" not in str(target):
        return (
            f"{link} is a link to {target}, which does not exist here. "
            f"In a container, mount that folder too, at the same path: {target.parent}."
        )
    repository = Path(str(target).partition(".git/annex/")[0])
    fetch = f"datalad get {shlex.quote(str(link))}"
    if (repository / ".git").exists():
        return f"{link} is a git-annex link whose content is not here. Fetch it with: {fetch}."
    return (
        f"{link} is a git-annex link into {repository / '.git'}, which does not exist here. In a container, "
        f"mount the whole dataset, with its .git folder. Content not yet fetched needs: {fetch}."
    )
