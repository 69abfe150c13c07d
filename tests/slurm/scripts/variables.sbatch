#!/bin/bash
# Which variables a task gets, and which shell expands them.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2

source ./settings.sh
export COMMAND="echo task \$SLURM_PROCID node \$SLURM_NODEID local \$SLURM_LOCALID on \$SLURMD_NODENAME, script $SLURM_PROCID"
srun bash -c "$COMMAND" | sort

export LINES_AND_QUOTES=$'it\'s "one"\n$(two)'
srun bash -c 'printf "%q\n" "$LINES_AND_QUOTES"' | uniq -c
srun bash -c 'greet "$SLURM_PROCID"' | sort

show='echo "model=${MODEL-unset} private=${PRIVATE-unset} extra=${EXTRA-unset} of $SLURM_NTASKS"'
EXTRA=inline srun bash -c "$show" | uniq -c
for form in ALL NONE MODEL EXTRA=1 ALL,EXTRA=2; do
  echo "--export=$form"
  srun --export=$form /bin/bash -c "$show" | uniq -c
done
unset MODEL
srun bash -c "$show" | uniq -c
