#!/bin/bash
# Steps that run at the same time. Each ends only after it has seen the other's output.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1

mapfile -t nodes < <(scontrol show hostnames)
await() { timeout 30 bash -c 'until grep -qs up "$0"; do sleep 0.1; done' "$1"; }
task='echo "up on $(hostname)"; read -r code; exit "$code"'

{ await worker.log && echo 0; } | srun -N1 -n1 -w "${nodes[0]}" bash -c "$task" >head.log &
head=$!
{ await head.log && echo 5; } | srun -N1 -n1 -w "${nodes[1]}" bash -c "$task" >worker.log 2>/dev/null &
worker=$!
wait $head
echo "head: $?, $(cat head.log)"
wait $worker
echo "worker: $?, $(cat worker.log)"

{ await second.log && echo 0; } | srun --overlap bash -c "$task" >first.log &
{ await first.log && echo 0; } | srun --overlap bash -c "$task" >second.log &
wait
sort first.log second.log
rm head.log worker.log first.log second.log
