# What `make demo` builds: CuPy, with CUDA's libraries from wheels.
name: demo
cuda: 12.8
cupy: ^13
base: {flavor: base}
