# variables.sbatch reads this.
export MODEL=small
PRIVATE=kept
greet() { echo "hello from task $1"; }
export -f greet
