"""Each shape of table against the pandas code that a user would write.

    python -m benchmarks.table_kinds

Both sides run in this process, warm, and must give the same values. Times are CPU times, the least of three.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

from benchmarks.bench import Cost, heading, row
from pedecure.dataset.selection import select_scans
from pedecure.features.extraction import extract
from pedecure.features.group_tables import read_group_tables
from pedecure.features.kinds import define_space
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace
from pedecure.tables.stat_packages import package_columns

RNG = np.random.default_rng(0)


def people(count, start=0):
    return [f"sub-{index:05d}" for index in range(start, start + count)]


def profiles(who):
    index = pd.MultiIndex.from_product(
        [who, [f"tract{index:02d}" for index in range(20)], range(100)],
        names=["subjectID", "tractID", "nodeID"],
    )
    return pd.DataFrame(RNG.uniform(0.2, 0.8, (len(index), 2)).round(6), index, ["fa", "md"]).reset_index()


def group_values(root, *paths):
    tables = read_group_tables(Settings(root, root / "out", table=paths))
    return tables.take(tables.rows, ())[0]


def file_values(root, **options):
    settings = Settings(root, root / "out", **options)
    selection = select_scans(settings)
    with Workplace("benchmark", settings.output_dir, None, None) as workplace:
        matrix = extract(define_space(selection, settings, workplace), selection.scans, workplace).matrix
        return matrix.scan(lambda block, _: (0, block), "Reading")[1]


def long_group_table(root):
    profiles(people(500)).to_csv(path := root / "nodes.csv", index=False)

    def usual():
        return pd.read_csv(path).pivot_table(["fa", "md"], "subjectID", ["tractID", "nodeID"])

    return "Long group table, 1,000,000 rows", usual, lambda: group_values(root, path)


def long_tables_per_person(root):
    for who in people(200):
        profiles([who]).to_csv(root / f"{who}_profiles.csv", index=False)

    def usual():
        tables = pd.concat(map(pd.read_csv, sorted(root.glob("sub-*"))))
        return tables.pivot_table("fa", "subjectID", ["tractID", "nodeID"])

    return "Long tables of 200 people, 2,000 rows each", usual, lambda: file_values(root, measure=("fa",))


def cohorts(root):
    paths = [root / f"cohort{index}.csv" for index in range(4)]
    for index, path in enumerate(paths):
        table = pd.DataFrame(RNG.uniform(1, 4, (500, 2000)).round(4), people(500, 500 * index))
        table.add_prefix("v").to_csv(path, index_label="participant_id")

    def usual():
        return pd.concat(pd.read_csv(path, index_col=0) for path in paths)

    return "Four cohorts' tables, 500 × 2,000 each", usual, lambda: group_values(root, *paths)


def fastsurfer(root):
    for who in people(500):
        (root / who / "stats").mkdir(parents=True)
        rows = (f"{i} {i} {RNG.uniform(500, 9000):.3f} Left-part{i}\n" for i in range(100))
        header = "# ColHeaders Index SegId Volume_mm3 StructName\n"
        (root / who / "stats/aseg+DKT.stats").write_text(header + "".join(rows))

    def usual():
        paths = sorted(root.glob("*/stats/aseg+DKT.stats"))
        return [pd.read_csv(path, sep=r"\s+", comment="#", header=None)[2] for path in paths]

    return "FastSurfer statistics of 500 people", usual, lambda: file_values(root)


def statistics_package(extension, write, read):
    def case(root):
        table = pd.DataFrame(RNG.uniform(0, 99, (5000, 100)).round(1)).add_prefix("x")
        write(table.assign(subject=people(len(table))), path := str(root / f"people.{extension}"))
        used = ["x1", "x2", "x3"]
        return (
            f"Phenotypes in .{extension}, 3 of 100 columns for 5,000 people",
            lambda: read(path)[used],
            lambda: package_columns(Path(path), lambda _: ["subject", *used])[used].astype(float),
        )

    return case


CASES = [
    long_group_table,
    long_tables_per_person,
    cohorts,
    fastsurfer,
    statistics_package("dta", pyreadstat.write_dta, pd.read_stata),
    statistics_package("sav", pyreadstat.write_sav, pd.read_spss),
    statistics_package(
        "xpt",
        lambda *given: pyreadstat.write_xport(*given, file_format_version=5),
        lambda path: pd.read_sas(path, encoding="latin-1"),
    ),
]


def cpu_time(function):
    times = []
    for _ in range(3):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return Cost(min(times))


def table(_inputs=None):
    logging.getLogger("pedecure").setLevel(logging.ERROR)
    heading("Shapes of table")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            work, usual, ours = case(Path(folder))
            np.testing.assert_allclose(np.asarray(ours()), np.asarray(usual()), rtol=1e-6, atol=1e-9)
            row(work, "pandas", cpu_time(usual), cpu_time(ours), "1×")


if __name__ == "__main__":
    table()
