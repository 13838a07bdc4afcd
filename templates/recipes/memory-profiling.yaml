# GPU memory profiling with torch 2.1, CuPy and NVML, on CUDA 11.8
cuda: 11.8
python: 3.10
torch: 2.1.0
cupy: 12
base: {flavor: devel, cudnn: true}
pip: [nvidia-ml-py, matplotlib, psutil]
