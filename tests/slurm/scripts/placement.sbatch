#!/bin/bash
# Steps that use a part of the allocation.
#SBATCH --nodes=2
#SBATCH --ntasks=4
#SBATCH --ntasks-per-node=2

mapfile -t nodes < <(scontrol show hostnames)
where() {
  srun "$@" bash -c 'echo "  task $SLURM_PROCID/$SLURM_NTASKS node $SLURM_NODEID/$SLURM_STEP_NUM_NODES local $SLURM_LOCALID $(hostname)"' | sort
}
echo "everything" && where
echo "one task" && where -N1 -n1
echo "two on one node" && where --nodes 1 --ntasks 2
echo "two tasks" && where -n2 --ntasks-per-node=1
echo "the second node" && where -N1 -n2 --nodelist="${nodes[1]}"
echo "not the first" && where -N1 -n1 -x "${nodes[0]}"
echo "relative" && where -N1 -n1 -r1
echo "cyclic" && where -m cyclic
srun -N3 true 2>/dev/null || echo "too many nodes: $?"
