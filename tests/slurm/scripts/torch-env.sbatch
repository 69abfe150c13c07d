#!/bin/bash
# No launcher: each task is a rank.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
set -eo pipefail

export MASTER_ADDR=$(hostname --ip-address) MASTER_PORT=29500 WORLD_SIZE=$SLURM_NPROCS
srun bash -c 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec python allreduce.py' 2>&1 | grep result: | sort
