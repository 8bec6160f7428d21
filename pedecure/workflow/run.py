"""One run, from its settings to its files."""

from pedecure.outputs.folder import check_folder
from pedecure.resources import available_cpus, limited_threads
from pedecure.settings import Settings
from pedecure.workflow.apply import apply_model
from pedecure.workflow.group import analyse_group
from pedecure.workflow.participant import prepare_participants
from pedecure.workflow.transcript import Transcript


def run_settings(settings: Settings) -> None:
    check_folder(settings)
    with limited_threads(settings.nprocs or available_cpus()), Transcript() as transcript:
        if settings.analysis_level == "participant":
            prepare_participants(settings)
        elif settings.apply:
            apply_model(settings, transcript)
        else:
            analyse_group(settings, transcript)
