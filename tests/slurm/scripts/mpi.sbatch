#!/bin/bash
# MPI ranks that srun starts, and that mpirun starts on the allocation's nodes.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
set -eo pipefail

echo "srun"
srun --mpi=pmix --cpu-bind=none python mpi_allreduce.py 2>&1 | grep result: | sort
echo "mpirun"
mpirun --allow-run-as-root --bind-to none python mpi_allreduce.py 2>&1 | grep result: | sort
echo "mpirun, one a node"
mpirun --allow-run-as-root --bind-to none -n 2 -N 1 python mpi_allreduce.py 2>&1 | grep result: | sort
