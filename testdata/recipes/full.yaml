version: 1
name: train
repository: registry.example.com/ml/train
suffix: nightly
tags: [latest]
cuda: 12.4
python: 3.10
torch: 2.6
cupy: ^13
nccl: 2.21
targets: {gpus: [A100, NVIDIA H100 80GB HBM3], driver: 535}
base: {flavor: devel, os: ubuntu22.04, cudnn: true}
apt: [git, libibverbs1]
pip: [torchvision, "numpy>=1.26,<3"]
requirements: [requirements.txt]
indexes:
  - {name: corp, url: "https://packages.example.com/simple", packages: [Corp_Tools]}
  - default
find_links: [wheels]
copy:
  - {from: src, to: /app/src}
run:
  - python -m compileall -q /app/src && echo "<done>"
env: {OMP_NUM_THREADS: 1, PATH: "/app/bin:$PATH"}
labels: {team: vision}
workdir: /app
entrypoint: []
cmd: [python, -m, src.train]
user: {name: app, uid: 1000}
verify:
  checks:
    - {id: smoke, command: [python, -c, import src], gpu: true, timeout: 30}
  skip: {nccl.all-reduce: one GPU only}
  require: [memory.fragmentation]
  require_targets: true
  fragmentation: {max_waste: 0.3}
  nccl: {min_busbw: 100}
