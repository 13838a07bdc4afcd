# The newest torch that the targets can run
torch: latest
pip: [numpy]
