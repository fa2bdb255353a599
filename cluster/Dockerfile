# One image for the head, the workers and the submitter. From the repository's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/soundfold:0.2.0 .
FROM python:3.14-slim-bookworm

# torch.compile needs a compiler, and KubeRay's health probes need wget. PyTorch's wheels bring CUDA.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 soundfold

WORKDIR /opt/soundfold
COPY pyproject.toml README.md ./
COPY platform platform
COPY jobs jobs
# The manifests name this version of Ray, and all nodes of a cluster must have the same.
RUN pip install --no-cache-dir '.[s3]' 'ray==2.61.0'

ENV RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
