# A desktop RTX 4090 under driver 535
# 12.4 is the newest CUDA whose images start under that driver on a GeForce card.
cuda: 12.4
torch: latest
targets: {gpus: [RTX 4090], driver: 535}
pip: [numpy, torchvision]
