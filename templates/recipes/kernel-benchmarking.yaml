# Writing and timing kernels, with nvcc, Nsight Systems and Nsight Compute
cuda: 12.8
torch: 2.10
base: {flavor: devel}
# These names follow the version of cuda. ncu reads the GPU's counters only under docker run --cap-add SYS_ADMIN.
apt: [cuda-nsight-systems-12-8, cuda-nsight-compute-12-8]
pip: [numpy, ninja]
