# For a machine without an NVIDIA GPU: docker compose -f compose.yaml -f compose.cpu.yaml up --build -d
x-cpu: &cpu
  build:
    args: {DEVICE: cpu}

services:
  mlflow: *cpu
  ray-head: *cpu
  ray-worker:
    <<: *cpu
    deploy: !reset {}
  scheduler: *cpu
