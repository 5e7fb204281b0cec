#!/bin/bash
# Trains on 16 GPUs, and requeues the job until the run is complete.
#   sbatch examples/train.slurm cluster-16-gpus /shared/runs/first [--set KEY=VALUE ...]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Five minutes before the time limit SLURM sends SIGTERM to the tasks. They checkpoint and exit with 143.
# Preemption and scancel also signal this script. SLURM requeues after the first; the second must not requeue.
trap 'terminated_by_slurm=yes' TERM

srun uraft train "$1" --workdir "$2" "${@:3}"
exit_code=$?

if [[ $exit_code -eq 143 && -z $terminated_by_slurm ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $exit_code
