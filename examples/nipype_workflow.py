"""pedecure as two steps of a Nipype workflow: a node for each participant, then one for the group.

python nipype_workflow.py study/derivatives/fmriprep out atlas.nii.gz --outcome diagnosis --nuisance age sex
"""

import argparse
from pathlib import Path

from nipype import Function, MapNode, Node, Workflow


# Nipype runs these two functions from their source text, so each does its own import.
def extract(bids_dir: str, output_dir: str, options: dict, label: str) -> str:
    import pedecure

    return str(
        pedecure.run(bids_dir, output_dir, "participant", participant_label=label, nprocs=1, **options)
    )


def analyse(bids_dir: str, output_dirs: list, options: dict) -> str:
    import pedecure

    return str(pedecure.run(bids_dir, output_dirs[0], "group", **options))


def build_workflow(bids_dir: Path, output_dir: Path, options: dict) -> Workflow:
    """Paths must be absolute, as each node runs in a folder of its own."""
    # Nipype's cache cannot see a changed image. pedecure can, and skips the rows that it has stored.
    participants = MapNode(Function(function=extract), iterfield="label", name="participants", overwrite=True)
    participants.inputs.output_dir = str(output_dir)
    participants.inputs.label = sorted(folder.name for folder in bids_dir.glob("sub-*/"))
    group = Node(Function(function=analyse), name="group", overwrite=True)
    for node in (participants, group):
        node.inputs.bids_dir, node.inputs.options = str(bids_dir), options
    workflow = Workflow("pedecure")
    workflow.connect(participants, "out", group, "output_dirs")
    return workflow


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bids_dir", "output_dir", "atlas"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--outcome", nargs="+", required=True)
    parser.add_argument("--nuisance", nargs="+", default=[])
    given = parser.parse_args()
    options = {"atlas": str(given.atlas), "outcome": given.outcome, "nuisance": given.nuisance}
    build_workflow(given.bids_dir, given.output_dir, options).run()
