#!/usr/bin/env bash
# A sweep as a Slurm job array, with one shard for each task. It needs no root.
#
#   job=$(sbatch --parsable slurm.sh lab.yaml --repeat 8)
#   sbatch --dependency="afterany:$job" --wrap 'testbed report results'
#
# All shards save into one shared folder. Submitting again makes only the runs that are missing.
# For another number of shards, give sbatch a range such as --array=1-8.
#SBATCH --job-name=testbed
#SBATCH --array=1-4
#SBATCH --exclusive
#SBATCH --requeue
set -uo pipefail

shards=${SLURM_ARRAY_TASK_COUNT:?submit this script with sbatch}
if [ $((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1)) != "$shards" ]; then
    echo "--array must be a range without gaps; finished runs are not made again" >&2
    exit 2
fi
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))

testbed compare "$@" --shard "$shard/$shards" --out results
code=$?
# Code 3 is an untrusted run, which the report shows and leaves out.
[ "$code" = 3 ] || exit "$code"
