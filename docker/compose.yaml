# A nightly benchmark on one machine's GPUs. Copy example.env to .env, fill it in, and: docker compose up --build -d
name: bia

x-harness: &harness
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      DEVICE: cuda
      TORCH_INDEX: ${BIA_TORCH_INDEX:-}
      UID: ${BIA_UID:-1000}
      GID: ${BIA_GID:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray-variables: &ray-variables
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32, and put it in .env}

# Every node must see the store, the data and the caches at the same paths.
x-folders: &folders
  - type: bind
    source: ${BIA_WORK:?name a folder of yours in .env}
    target: /work
    bind: {create_host_path: false}
  - type: bind
    source: ${BIA_DATA:-${BIA_WORK}/data}
    target: /work/data
    bind: {create_host_path: false}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32, and put it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, since the server that first creates the database answers on the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m

  # A rebuilt image may have a later MLflow, which refuses a database of the earlier one's.
  mlflow-upgrade:
    <<: *harness
    restart: "no"
    command: [mlflow, db, upgrade, "postgresql+psycopg://mlflow@postgres/mlflow"]
    environment:
      PGPASSWORD: *password
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  mlflow:
    <<: *harness
    command:
      - mlflow
      - server
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=/artifacts
      - --host=0.0.0.0
      - --port=5000
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --workers=2
    environment:
      PGPASSWORD: *password  # not in the URI, where it would need escaping and show in the list of processes
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["artifacts:/artifacts"]
    networks: [default, database]
    ports: ["127.0.0.1:${BIA_MLFLOW_PORT:-5000}:5000"]
    depends_on:
      mlflow-upgrade: {condition: service_completed_successfully}
    healthcheck:
      # A real call under the service's name: /health passes even where the Host header would be refused.
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://mlflow:5000/api/2.0/mlflow/experiments/get?experiment_id=0")
      interval: 15s
      start_period: 3m

  ray-head:
    <<: *harness
    command:
      - ray
      - start
      - --block
      - --head
      - --port=6379
      - --include-dashboard=false
      - --num-cpus=0
      - --num-gpus=0
      - --object-store-memory=100000000  # tasks exchange only settings
    shm_size: 256mb
    environment: *ray-variables
    healthcheck:
      test: [CMD, ray, health-check, --address=ray-head:6379]
      interval: 15s
      start_period: 2m

  # One node with all the GPUs. Ray starts a worker process on each.
  ray-worker:
    <<: *harness
    command: [ray, start, --block, --address=ray-head:6379, --object-store-memory=100000000]
    shm_size: 8gb  # image loaders pass batches through it
    environment: *ray-variables
    volumes: *folders
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    depends_on:
      ray-head: {condition: service_healthy}

  scheduler:
    <<: *harness
    command:
      - on-ray-node
      - bia
      - schedule
      - ${BIA_RECIPE:-quickstart}
      - --serve
      - --cron=${BIA_CRON:-0 2 * * *}
      - --executor=ray
      - --device=cuda  # so that a job fails if the worker has no GPU, and does not train on its CPU
    shm_size: 256mb
    stop_grace_period: 3m
    environment:
      <<: *ray-variables
      RAY_ADDRESS: ray-head:6379
      MLFLOW_TRACKING_URI: http://mlflow:5000
      TZ: ${TZ:-UTC}
    volumes: *folders
    depends_on:
      mlflow: {condition: service_healthy}
      ray-worker: {condition: service_started}

networks:
  database: {internal: true}

volumes:
  database:
  artifacts:
