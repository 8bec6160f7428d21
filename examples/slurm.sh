#!/usr/bin/env bash
# Submit an array of participant jobs, then a group job that waits for them, all in Apptainer.
#
#   slurm.sh pedecure.sif STUDY derivatives/fmriprep OUTPUT \
#       --outcome diagnosis --nuisance age sex --atlas /data/atlases/schaefer.nii.gz
#
# STUDY is mounted at /data, so files in the options start with /data. Set your site's account and partition
# in SBATCH_ACCOUNT and SBATCH_PARTITION.
set -euo pipefail

if [ $# -lt 5 ]; then
  echo "usage: $0 IMAGE STUDY DERIVATIVE OUTPUT OPTION..." >&2
  exit 64
fi
image=$(realpath -e "$1") study=$(realpath -e "$2") derivative=$3 output=$(realpath -m "$4")
shift 4
per_job=${PER_JOB:-20}
participant_resources=(--cpus-per-task=1 --mem=2G --time=1:00:00)
group_resources=(--cpus-per-task="${GROUP_CPUS:-2}" --mem="${GROUP_MEM:-8G}" --time=2:00:00)

labels=$(find -L "$study/$derivative" -mindepth 1 -maxdepth 1 -type d -name 'sub-*' -printf '%f\n' | sort)
if [ -z "$labels" ]; then
  echo "$study/$derivative has no sub-* folders." >&2
  exit 66
fi
mkdir -p "$output/logs"
logs=$(mktemp -d "$output/logs/slurm-XXXXXX")
awk -v size="$per_job" '{ print int((NR - 1) / size), $0 }' <<<"$labels" |
  while read -r job label; do echo "$label" >>"$logs/$job.txt"; done
last_job=$((($(wc -l <<<"$labels") - 1) / per_job))

# The command for one level, quoted for the job's shell.
command_for() {
  printf '%q ' "${RUNTIME:-apptainer}" run --cleanenv --containall -B "$study:/data:ro" -B "$output:/out" \
    "$image" "/data/$derivative" /out "$@"
}

# Exit code 18 means that nobody in this job has a matching file. The group level lists them as excluded.
array=$(sbatch --parsable --job-name=pedecure-participant --array="0-$last_job" \
  --output="$logs/participant-%a.log" "${participant_resources[@]}" <<JOB
#!/bin/bash
$(command_for participant "$@") --nprocs "\$SLURM_CPUS_PER_TASK" \
  --participant-label "/out/logs/${logs##*/}/\$SLURM_ARRAY_TASK_ID.txt" || [ \$? = 18 ]
JOB
)
group=$(sbatch --parsable --job-name=pedecure-group --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes \
  --output="$logs/group.log" "${group_resources[@]}" <<JOB
#!/bin/bash
$(command_for group "$@") --nprocs "\$SLURM_CPUS_PER_TASK" --mem-mb "\$SLURM_MEM_PER_NODE"
JOB
)
echo "Submitted participant jobs $array and group job $group. Their logs will be in $logs."
