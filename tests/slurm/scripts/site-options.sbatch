#!/bin/bash
# Options that mean something only to a site's scheduler, around a step as large training scripts write it.
#SBATCH --job-name=pretrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --ntasks-per-core=1
#SBATCH --cpus-per-task=2
#SBATCH --gres=gpu:8
#SBATCH --mem=1G
#SBATCH --hint=nomultithread
#SBATCH --time 00:10:00
#SBATCH --output=%x-%j.out
#SBATCH --account=research@gpu
#SBATCH --partition=main
#SBATCH --qos=normal
#SBATCH --constraint=h100
#SBATCH --reservation=training
#SBATCH --exclude=spare
#SBATCH --exclusive
#SBATCH --wait-all-nodes=1
#SBATCH --mail-type=FAIL
#SBATCH --mail-user=nobody@example.invalid
set -euo pipefail

options=(--wait=60 --kill-on-bad-exit=1 --cpu-bind=none)
if [[ -d /opt/no-such-site ]]; then
  options+=(--auto-resume=1 --container-image=train.sqsh --container-mounts=/fsx:/fsx --container-workdir=/fsx)
  options+=(--container-mount-home --no-container-mount-home --no-container-remap-root)
fi
[[ $SLURM_JOBID == "$SLURM_JOB_ID" ]] && echo "one id under two names"
# A site that can't bind CPUs says so on the error stream.
srun "${options[@]}" --jobid $SLURM_JOBID bash -c 'echo "$SLURM_JOB_NAME: $SLURM_PROCID of $SLURM_NTASKS"' 2>/dev/null | sort
