# From the repository's root:
#   docker build -f docker/Dockerfile -t bia-harness:cuda .
#   docker build -f docker/Dockerfile -t bia-harness:cpu --build-arg DEVICE=cpu .
# For a driver before 580, or a GPU before Turing: --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126
ARG DEVICE=cuda

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
COPY constraints.txt /src/
# torch's own indexes lack most of the other pinned versions.
RUN grep -E '^torch(vision)?==' /src/constraints.txt > /src/torch.txt

# These wheels bring the CUDA libraries. The host's driver is brought by the NVIDIA Container Toolkit, or, as on GKE,
# mounted at /usr/local/nvidia.
FROM base AS torch-cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV PATH=$PATH:/usr/local/nvidia/bin
# A plug-in may call one of torch's GPU operators that are Triton kernels, which fail without a C compiler.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
ARG TORCH_INDEX=
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} --requirement /src/torch.txt

FROM base AS torch-cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu --requirement /src/torch.txt

FROM torch-${DEVICE}
COPY LICENSE NOTICE.md README.md pyproject.toml /src/
COPY harness /src/harness
COPY recipes /src/recipes
RUN pip install --constraint /src/constraints.txt "/src[ray,slurm,postgres]"
COPY docker/on-ray-node /usr/local/bin/
# A checkout made under umask 027 would leave it to root alone.
RUN chmod 755 /usr/local/bin/on-ray-node

# The owner of the host's folder that is mounted at /work.
ARG UID=1000
ARG GID=1000
# Without ray_bootstrap_config.yaml a Ray head asks the cloud metadata addresses, even with usage statistics off.
RUN groupadd --non-unique --gid "$GID" bia \
    && useradd --non-unique --no-log-init --create-home --uid "$UID" --gid "$GID" bia \
    && install -d -o "$UID" -g "$GID" /work /artifacts \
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
