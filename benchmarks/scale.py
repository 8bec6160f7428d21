"""Reading speed, growth with n and p, and features that do not fit in memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import deflate
import pandas as pd

from benchmarks.bench import CORE, PEDECURE, call, heading, row, save_people, simulated
from pedecure import PeDecURe
from pedecure.dataset.selection import select_scans
from pedecure.features.extraction import extract
from pedecure.features.kinds import define_space
from pedecure.resources import available_cpus
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace


def reading(inputs):
    heading("Reading float32 `.nii.gz` into the matrix")

    def inflate(paths):
        with ThreadPoolExecutor(available_cpus()) as pool:
            return sum(pool.map(lambda path: len(deflate.gzip_decompress(path.read_bytes())), paths))

    for n, millimetres in ((400, 2), (60, 1)):
        maps, mask, _ = inputs.grey_matter(n, millimetres)
        settings = Settings(maps, inputs.out, mask=mask)
        selection = select_scans(settings)
        with Workplace("benchmark", settings.output_dir, settings.work_dir, settings.mem_mb) as workplace:
            ours = call(
                partial(extract, define_space(selection, settings, workplace), selection.scans, workplace), 3
            )
        other = call(partial(inflate, sorted(maps.glob("sub-*/anat/*.gz"))), 3)
        row(f"{n} maps at {millimetres} mm", "libdeflate alone", other, ours, "0.77×")


def growth(inputs):
    heading("Growth of `PeDecURe().fit`")

    def fit(n, p):
        return call(partial(PeDecURe().fit, *simulated(n, p)))

    costs = {
        shape: fit(*shape) for shape in ((1000, 20_000), (10_000, 20_000), (1000, 200_000), (10_000, 200_000))
    }
    for (n, p), small in costs.items():
        for large in {(10 * n, p), (n, 10 * p)} & costs.keys():
            row(f"{large[0]:,} × {large[1]:,}", f"{n:,} × {p:,}", small, costs[large], "0.083×")


def beyond_memory(inputs):
    heading("Large studies, as whole processes")
    maps, mask, _ = inputs.grey_matter(10_000, voxels=200_000)
    few = [f"{index:05}" for index in range(1000)]
    with memory_limit(2500 * 10**6) as enter:
        run = partial(inputs.group, maps, "--mask", mask, "--mem-mb", "2000")
        ours, work = run(program=(*enter, *PEDECURE)), "10,000 × 200,000, all defaults, 2.5 GB enforced"
        row(work, "0.1.0", run(program=(*enter, *inputs.first_release)), ours, "0.5×")
    row("The same", "its first 1000", run("--participant-label", *few), ours, "0.083×")

    folder = inputs.folder / "tall"
    if not (table := folder / "features.tsv").exists():
        folder.mkdir(exist_ok=True)
        X, y, nuisance = simulated(50_000, 1000, 30)
        ids = save_people(folder, y, nuisance)
        pd.DataFrame(X, ids).add_prefix("region").round(3).to_csv(
            table, sep="\t", index_label="participant_id"
        )
    options = ("--table", table, "--nuisance", "site")
    row(
        "50,000 × 1000 table, 30 sites, all defaults",
        "no test, stability or report",
        inputs.group(folder, *options, *CORE),
        inputs.group(folder, *options),
        "under 2 GB",
    )


@contextmanager
def memory_limit(limit):
    """The start of a command that runs in a cgroup with this limit, in which cached files count too."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next((path for _, controller, path in lines if controller == "memory"), None)
    if own is None:  # version 2, where systemd hands out groups
        yield "systemd-run", "--user", "--scope", "--quiet", f"--property=MemoryMax={limit}"
        return
    (group := Path(f"/sys/fs/cgroup/memory{own}/pedecure-benchmark-{os.getpid()}")).mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(limit))
        yield "sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"
    finally:
        group.rmdir()
