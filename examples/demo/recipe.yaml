# What `make demo` builds.
name: demo
cuda: 12.8
cupy: ^13
