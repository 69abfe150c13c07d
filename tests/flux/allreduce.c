/* Each rank adds its rank plus one, so the sum shows that all of them took part. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void leave(int signal_number) { _exit(0); }

int main(int argc, char **argv) {
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int share = rank + 1;
  MPI_Allreduce(&share, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("mpi %d of %d: %d\n", rank, size, sum);
  fflush(stdout);
  /* Over TCP, one rank of Debian 12's MPICH 4.0.2 sometimes spins here without end. */
  signal(SIGALRM, leave);
  alarm(10);
  return MPI_Finalize();
}
