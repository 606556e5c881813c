# From the project's root:
#   docker build -f infra/Dockerfile -t harbatch:cuda .
#   docker build -f infra/Dockerfile -t harbatch:cpu --build-arg TORCH=cpu .
# torch's wheels bring their own CUDA libraries, so a host needs only the driver and its toolkit.
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and the cluster launcher calls ssh, rsync and ps.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# One of the builds at download.pytorch.org/whl.
ARG TORCH=cu130
WORKDIR /opt/harbatch
COPY constraints.txt .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt \
    --index-url "https://download.pytorch.org/whl/${TORCH}" torch
COPY pyproject.toml README.md ./
COPY harbatch harbatch
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 ray

ENV RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 1000
WORKDIR /home/ray

# For nodes without internet. With --build-arg PACK= they are fetched at the first run instead.
ARG PACK=rtm-s
# hadolint ignore=SC2086
RUN harbatch models ${PACK}
