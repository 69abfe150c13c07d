#!/bin/bash
# Every way to spell a directive.
#SBATCH -N 1
#SBATCH --nodes 2                 # The later one wins.
#SBATCH -J "two words" -c2

  # Neither an empty line nor a comment ends the directives.
#SBATCH --ntasks-per-n=3
#SBATCH --time=0-00:05:00# No space before this comment.
##SBATCH --nodes=3
# SBATCH --nodes=4
  #SBATCH --nodes=5
echo "name: $SLURM_JOB_NAME"
#SBATCH --nodes=6
echo "nodes: $SLURM_NNODES $SLURM_JOB_NUM_NODES"
echo "tasks: $SLURM_NTASKS $SLURM_NPROCS, $SLURM_NTASKS_PER_NODE a node, $SLURM_TASKS_PER_NODE"
echo "CPUs a task: $SLURM_CPUS_PER_TASK"
srun hostname | sort
