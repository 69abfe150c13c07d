#!/bin/bash
# torchrun meets at the script's own host. The rendezvous may give either node the first rank.
#SBATCH --nodes=2
#SBATCH --exclusive
set -eo pipefail

arguments=(
  --nproc_per_node=1
  --nnodes=$SLURM_JOB_NUM_NODES
  --rdzv_id=$SLURM_JOB_ID
  --rdzv_backend=c10d
  --rdzv_endpoint=$(hostname)
)
srun -l torchrun "${arguments[@]}" allreduce.py 2>&1 | grep result: | sed 's/rank [01] //' | sort
