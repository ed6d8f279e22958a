#!/usr/bin/env bash
# A sweep as a Slurm job array, with one shard for each task. It needs no root.
#
#   job=$(sbatch --parsable slurm.sh lab.yaml --repeat 8)
#   sbatch --dependency="afterany:$job" --wrap 'testbed report results'
#
# All shards save into one shared folder. Submitting again makes only the runs that are missing.
#SBATCH --job-name=testbed
#SBATCH --array=1-4
#SBATCH --exclusive
#SBATCH --requeue
set -uo pipefail

shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT
# Code 3 is an untrusted run, which the report shows and leaves out.
testbed compare "$@" --shard "$shard" --out results || [ $? = 3 ]
