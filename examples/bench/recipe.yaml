# What `make bench` builds: about 4 GB of wheels.
name: train
cuda: 12.8
torch: 2.8
cupy: ^13
