#!/bin/bash
# Labels are as wide as the highest task number.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8

srun -l bash -c 'echo "$SLURM_LOCALID on $(hostname)"' | LC_ALL=C sort
srun --label -n2 --ntasks-per-node=1 printf 'one\n\nthree\n' | sort --stable -k1,1
echo "errors"
srun -l -n2 --ntasks-per-node=1 bash -c 'echo hidden; echo shown >&2' 2>&1 >/dev/null | sort
echo "no newline"
srun -l -N1 -n1 printf end
echo "|"
