# A PyTorch all-reduce on two whole nodes, with one process for each GPU and no torchrun.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: flux-gpu
spec:
  runtimeRef:
    name: flux-launch-fullnode
  trainer:
    numNodes: 2
    # With the default view image, the image needs glibc 2.35 or later, as Ubuntu 22.04 and Debian 12 have.
    image: pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime
    args:
      - python
      - -c
      - |
        import os, torch, torch.distributed as dist
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl")
        total = torch.ones(1, device="cuda")
        dist.all_reduce(total)
        print(f"rank {dist.get_rank()} counts {total.item():.0f} ranks")
        dist.destroy_process_group()
