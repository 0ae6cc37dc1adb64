# For a machine without an NVIDIA GPU: docker compose -f compose.yaml -f compose.cpu.yaml up --build -d
x-cpu: &cpu
  build:
    args: {DEVICE: cpu}

services:
  mlflow-upgrade: *cpu
  mlflow: *cpu
  ray-head: *cpu
  ray-worker:
    <<: *cpu
    deploy: !reset {}
  scheduler:
    <<: *cpu
    command:
      - on-ray-node
      - bia
      - schedule
      - ${BIA_RECIPE:-quickstart}
      - --serve
      - --cron=${BIA_CRON:-0 2 * * *}
      - --executor=ray
