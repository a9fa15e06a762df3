# Build from the repository's root:  docker build -f docker/Dockerfile -t pudl_diff .
FROM ghcr.io/prefix-dev/pixi:0.69.0

RUN useradd --create-home --uid 10001 pudl && install -d -o pudl -g pudl /app
USER 10001
WORKDIR /app

COPY --chown=10001 pyproject.toml pixi.lock README.md ./
COPY --chown=10001 src src

# The image has no git history from which to derive the version.
ARG VERSION=0.1.dev0
RUN SETUPTOOLS_SCM_PRETEND_VERSION="$VERSION" PIXI_CACHE_DIR=/tmp/pixi \
    pixi install --locked --environment runtime \
    && rm -rf /tmp/pixi

COPY docker/entrypoint.sh /usr/local/bin/pudl_diff_batch
ENV PATH="/app/.pixi/envs/runtime/bin:$PATH"
ENTRYPOINT ["pudl_diff_batch"]
