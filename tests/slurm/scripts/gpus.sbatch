#!/bin/bash
# GPUs for each task, and an exit code that is the script's own.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=4
#SBATCH --gpus-per-task=2

echo "$SLURM_GPUS_PER_NODE a node, $SLURM_GPUS_PER_TASK a task, $SLURM_GPUS_ON_NODE here"
srun -l bash -c 'echo "$CUDA_VISIBLE_DEVICES"' | sort
srun -l --gpus-per-node=2 --gpus-per-task=1 bash -c 'echo "$CUDA_VISIBLE_DEVICES"' | sort
exit 3
