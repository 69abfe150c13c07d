#!/bin/bash
# Each task expands its own node rank, for the new launcher and for the old one.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
set -eo pipefail

MASTER_ADDR=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n 1)
port=6000
for launcher in torchrun "python -u -m torch.distributed.launch"; do
  export LAUNCHER="$launcher --nproc_per_node 1 --nnodes $SLURM_NNODES --master_addr $MASTER_ADDR --master_port $((port++))"
  srun --jobid $SLURM_JOBID bash -c "\$LAUNCHER --node_rank \$SLURM_PROCID allreduce.py" 2>&1 | grep result: | sort
done
