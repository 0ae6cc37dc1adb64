# From the repository's root:
#   docker build -f docker/Dockerfile -t bia-harness:cuda .
#   docker build -f docker/Dockerfile -t bia-harness:cpu --build-arg DEVICE=cpu .
ARG DEVICE=cuda

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# These wheels bring the CUDA libraries; the NVIDIA Container Toolkit brings the host's driver.
FROM base AS torch-cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Some of torch's own GPU operators are Triton kernels, which fail without a C compiler.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch torchvision

FROM base AS torch-cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch torchvision

FROM torch-${DEVICE}
COPY LICENSE NOTICE.md README.md pyproject.toml /src/
COPY harness /src/harness
COPY recipes /src/recipes
RUN pip install "/src[ray,postgres]"
COPY docker/on-ray-node /usr/local/bin/
# A checkout made under umask 027 would leave it to root alone.
RUN chmod 755 /usr/local/bin/on-ray-node

# The owner of the host's folder that is mounted at /work.
ARG UID=1000
ARG GID=1000
# Without ray_bootstrap_config.yaml a Ray head asks the cloud metadata addresses, even with usage statistics off.
RUN groupadd --non-unique --gid "$GID" bia \
    && useradd --no-log-init --create-home --uid "$UID" --gid "$GID" bia \
    && install -d -o bia -g bia /work /artifacts \
    && echo "cluster_name: bia" > /home/bia/ray_bootstrap_config.yaml
USER $UID:$GID
WORKDIR /work
ENV HOME=/home/bia
ENV BIA_DATA=/work/data
ENV XDG_CACHE_HOME=/work/.cache
ENV MLFLOW_DISABLE_TELEMETRY=true
ENV HF_HUB_DISABLE_TELEMETRY=1
ENV RAY_USAGE_STATS_ENABLED=0
# A head still posts one report, to say that statistics are off.
ENV RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
CMD ["bia", "--help"]
