"""Adds up the ranks with torch, which finds the others through env://."""

import socket

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"result: rank {dist.get_rank()} of {dist.get_world_size()} on {socket.gethostname()}, sum {total}")
dist.destroy_process_group()
