# A100 and V100 servers under driver 525
# 12.4 is the newest CUDA whose images start under that driver.
cuda: 12.4
torch: latest
targets: {gpus: [A100, V100], driver: 525}
pip: [numpy, nvidia-ml-py]
