#!/bin/sh
# Tunes lists in a job array, and leaves the results in a folder on shared storage:
#
#     sbatch warm.sbatch FOLDER LIST... [OPTION OF pretune warm]...
#
# Submit it from the Python environment of the job that it is for, with pretune on the PATH, and for
# that job's model of GPU. If it is cut short, submitting it again tunes only what is left.
#SBATCH --job-name=pretune-warm
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --time=1:00:00
#SBATCH --signal=B:TERM@60
set -eu
folder=${1:?give a folder and at least one list}
shift
exec pretune run --cache-dir "$folder" -- pretune warm --shard auto "$@"
