#!/bin/bash
# Input, pipes and files of output. The job's two streams go to one file.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --output=streams_%j.log
#SBATCH --error=streams_%j.log

echo "the script's error" >&2
printf 'a\nb\n' | srun -l cat | sort
srun bash <<'END' | sort
echo "task $SLURM_PROCID read its commands"
END
srun -l wc -c | sort

srun bash -c 'echo "step $SLURM_STEP_ID"' 2>&1 | tee -a train.log
wc -l <train.log

both='echo "out $SLURM_PROCID"; echo "err $SLURM_PROCID" >&2'
srun --output=step-%j.out --error=step-%j.err bash -c "$both"
echo "files"
sort "step-$SLURM_JOB_ID.out" "step-$SLURM_JOB_ID.err"
srun -o task-%t.log bash -c "$both"
srun -l bash -c 'sort "task-$SLURM_PROCID.log"' | sort
