#!/bin/bash
# The ways to find the first node. A task on the second node then calls it by each.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
set -e

nodes=($(scontrol show hostnames $SLURM_JOB_NODELIST))
echo "nodes: ${nodes[*]}"
echo "first: $(scontrol show hostname "$SLURM_NODELIST" | head -n 1)"
echo "last: $(scontrol show hostnames | tail -n 1)"
echo "script: $(hostname) $SLURMD_NODENAME $SLURM_NODEID"
[[ $(scontrol show hostlist "${nodes[0]},${nodes[1]}") == "$SLURM_JOB_NODELIST" ]] && echo "the list folds back"
scontrol show hostnames 'gpu[08-10,12],login' | xargs

from_step=$(srun --nodes=1 --ntasks=1 -w "${nodes[0]}" hostname --ip-address)
read -r first_address _ < <(hostname -I)
srun python meet.py listed="${nodes[0]}" hostname="$(hostname)" ip-address="$(hostname --ip-address)" \
  step="$from_step" interface="$first_address"
