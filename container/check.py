"""Build the image, run it under Docker or podman and under Apptainer, and compare it with native runs.

The real study is SOOP's lesion masks, in the folder that PEDECURE_TEST_DATA names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from runtimes import IMAGE, Command, Mounts, build_image, convert_image, find_engine, in_apptainer, in_engine

Runtime = Callable[..., Command]

NATIVE: Command = [sys.executable, "-m", "pedecure"]
MOST_MB = 900
# As a share of each score's SD. Native runs may have other releases of NumPy, and so another BLAS.
TOLERANCE = 1e-4
DEMO_MODEL = ["--outcome", "diagnosis", "--nuisance", "age", "sex"]


def require(holds: object, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")


def run(command: Command, code: int = 0) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    require(
        done.returncode == code, f"exit {done.returncode} from {' '.join(map(str, command))}\n{done.stdout}"
    )
    return done.stdout


def seconds(command: Command) -> float:
    started = time.perf_counter()
    run(command)
    return time.perf_counter() - started


def new_folder(scratch: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)  # for a user whom this machine does not know
    return folder


def require_same_results(found: Path, native: Path) -> str:
    files = [
        {path.relative_to(top) for path in top.rglob("*desc-*") if path.suffix != ".npz"}
        for top in (found, native)
    ]
    require(files[0] == files[1], f"only one of the two runs wrote {files[0] ^ files[1]}")
    ours, theirs = (
        pd.read_csv(next(top.glob("phenotype/*_scores.tsv")), sep="\t", index_col=0)
        for top in (found, native)
    )
    require(ours.index.equals(theirs.index), "the participants differ from the native run's")
    difference = ((ours - theirs).abs() / theirs.std()).to_numpy().max()
    require(difference <= TOLERANCE, f"scores differ from the native run's by {difference:.1e} SD")
    return f"scores within {difference:.0e} SD of native"


def check_image(engine: str) -> None:
    (facts,) = json.loads(run([engine, "image", "inspect", IMAGE]))
    print(f"Image: {facts['Size'] / 1e6:.0f} MB")
    require(facts["Size"] < MOST_MB * 1e6, f"the image is past {MOST_MB} MB")
    shell = in_engine(engine, {}, "--entrypoint=sh")
    require(
        not run([*shell, "-c", "for c in cc gcc clang; do command -v $c; done; true"]), "it has a compiler"
    )
    require(run([*shell, "-c", "pedecure --version"]) == run([*NATIVE, "--version"]), "its version differs")

    python = in_engine(engine, {}, "--entrypoint=python", "--cpus=0.9", "--memory=512m")
    script = "import distributed, matplotlib.font_manager, pedecure.resources as r"
    said = run([*python, "-c", f"{script}; print(r.available_cpus(), r.available_memory() >> 20)"])
    require(said == "1 512\n", f"given 0.9 CPUs and 512 MB, it said: {said}")
    said = run([*in_engine(engine, {}), "/data", "/out", "participant"], code=66)
    require("mount" in said, f"with nothing mounted, it said: {said}")


def compare(
    name: str, runtimes: dict[str, Runtime], scratch: Path, study: Path | None, arguments: list[str]
) -> Path:
    """Run the same arguments everywhere, and return the native output."""
    native = new_folder(scratch)
    own = [str(native) if word == "/out" else word.replace("/data", str(study)) for word in arguments]
    reference = seconds([*NATIVE, *own])
    print(f"{name}, native: {reference:.1f} s")
    for runtime, command in runtimes.items():
        mounts = {"/out": new_folder(scratch)} | ({"/data": study} if study else {})
        taken = seconds([*command(mounts), *arguments])
        same = require_same_results(mounts["/out"], native)
        print(f"{name}, {runtime}: {taken:.1f} s, {taken / reference:.2f} times native; {same}")
    return native


def check_participant_level(first: Runtime, second: Runtime, demo: Path, scratch: Path) -> None:
    """One runtime stores the rows, and the other uses them with the study mounted elsewhere."""
    mask = next(demo.glob("tpl-*/anat/*_mask.nii.gz")).relative_to(demo)
    out, native = new_folder(scratch), new_folder(scratch)

    def arguments(top: object, output: object, level: str) -> list[str]:
        dataset = f"{top}/sourcedata/demo/derivatives/fmriprep"
        return [dataset, str(output), level, *DEMO_MODEL, "--mask", f"{top}/{mask}", "--no-report"]

    run([*NATIVE, *arguments(demo, native, "group")])
    run([*first({"/data": demo, "/out": out}), *arguments("/data", "/out", "participant")])
    said = run([*second({"/study": demo, "/out": out}), *arguments("/study", "/out", "group")])
    require("and extracted 0." in said, f"stored rows went unused:\n{said}")
    print(f"Participant level, then group at another path: {require_same_results(out, native)}")


def check_home_cannot_shadow(sif: Path, scratch: Path) -> None:
    home = new_folder(scratch)
    packages = home / ".local/lib/python3.13/site-packages"
    packages.mkdir(parents=True)
    for module in ("threadpoolctl", "usercustomize"):
        (packages / f"{module}.py").write_text("raise SystemExit('shadowed')")
    run([*in_apptainer(sif, {}, f"--home={home}", f"--env=PYTHONPATH={packages}"), "--version"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-registry", action="store_true", help="make the base image with mmdebstrap")
    parser.add_argument("--sif", type=Path, help="keep the Apptainer image in this file")
    options = parser.parse_args()
    engine = find_engine()
    # Files that the container's user wrote may not be ours to remove.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        sif = options.sif or scratch / "pedecure.sif"
        build_image(engine, scratch, registry=not options.no_registry)
        check_image(engine)
        convert_image(engine, sif)
        check_home_cannot_shadow(sif, scratch)

        def contained(mounts: Mounts) -> Command:
            return in_apptainer(sif, mounts, "--cleanenv", "--containall")

        runtimes: dict[str, Runtime] = {engine: partial(in_engine, engine), "apptainer": contained}
        demo = compare("Demo", runtimes, scratch, None, ["--demo", "/out"])
        check_participant_level(runtimes[engine], contained, demo, scratch)
        if folder := os.environ.get("PEDECURE_TEST_DATA"):
            model = ["--outcome", "nihss", "--nuisance", "age", "sex"]
            study = Path(folder, "data/soop").resolve()
            compare("SOOP", runtimes, scratch, study, ["/data/derivatives/lesions", "/out", "group", *model])
        else:
            print("PEDECURE_TEST_DATA is not set, so no real study was run.")
    print("The container check passed.")


if __name__ == "__main__":
    main()
