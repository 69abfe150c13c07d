"""Adds up the ranks with MPI."""

import socket

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1)
print(f"result: rank {world.rank} of {world.size} on {socket.gethostname()}, sum {total}")
