# Training on many GPUs and nodes, with the InfiniBand libraries that NCCL loads
torch: latest
# Without these, NCCL falls back to TCP between nodes.
# Run with --shm-size 1g --ulimit memlock=-1 --device /dev/infiniband.
apt: [libibverbs1, ibverbs-providers, ibverbs-utils, librdmacm1, libnuma1]
pip: [numpy]
env: {NCCL_DEBUG: WARN}
