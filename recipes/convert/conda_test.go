package convert

import "testing"

func TestACondaEnvironment(t *testing.T) {
	files{"extra.txt": "rich", "environment.yml": `name: Vision
channels: [pytorch, nvidia]
dependencies:
  - python=3.10.12
  - pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0
  - pytorch-cuda=11.8
  - numpy=1.26
  - scipy >=1.10,<2
  - pandas 2.1.*
  - pillow=9.2.0=py310h0_1
  - opencv
  - ffmpeg=4.3
  - libgcc-ng=11.2.0=h1234567_1
  - hmmer=3.4=hdbdd923_1
  - pywin32=305=py310h0
  - six=1.15|1.16
  - pip:
      - pillow==10.0.0
      - -r extra.txt
variables: {OMP_NUM_THREADS: 4}
prefix: /home/me/envs/vision
`}.importing(t, "environment.yml", Options{}).is(`
name: vision
cuda: "11.8"
python: "3.10"
torch: 2.1.0
apt: [ffmpeg]
pip: [numpy==1.26.*, "scipy>=1.10,<2", pandas==2.1.*, opencv-python, pillow==10.0.0, rich]
env: {OMP_NUM_THREADS: "4"}`).
		remarks(Omitted, "hmmer", "six=1.15|1.16").remarks(Unneeded, "libgcc-ng", "pywin32", "pillow==9.2.0").remarks(Changed, "nvidia", "Python 3.10.12")
}

func TestTheOutputOfCondaList(t *testing.T) {
	files{"requirements.txt": "# $ conda create --name <env> --file <this file>\npython=3.12.1=h0_0\ntqdm=4.66.1=pypi_0\nzlib=1.2=h0_0\n"}.
		importing(t, "requirements.txt", Options{}).is("{python: '3.12', pip: [tqdm==4.66.1]}")
}

func TestCog(t *testing.T) {
	files{"requirements.txt": "pillow", "cog.yaml": `build:
  gpu: true
  cuda: 12.1.1
  python_version: 3.10
  system_packages: [ffmpeg]
  python_packages:
    - torch==2.3.1 --extra-index-url=https://download.pytorch.org/whl/cu121
  python_requirements: requirements.txt
  run:
    - pip install einops && echo done
    - command: fetch
      mounts: [{type: secret, id: hub, target: /etc/hub}]
predict: predict.py:Predictor
`}.importing(t, "cog.yaml", Options{}).is(`
cuda: "12.1"
python: "3.10"
torch: 2.3.1
apt: [ffmpeg]
pip: [pillow, einops]
workdir: /src
copy: [{from: ., to: /src}]
secrets: [{id: hub, env: HUB}]
run: ["cd /\necho done", "cd /\nfetch"]`).remarks(Omitted, "cog.yaml:13: predict").remarks(Changed, "/etc/hub")
}
