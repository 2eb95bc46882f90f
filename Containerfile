# hopgate's image. docs/container.md says how to run it.
#
#   docker build --file Containerfile --tag hopgate --build-arg CLIS=@anthropic-ai/claude-code .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --profile dist --path gateway --root /out

# Node, and the coding CLIs that CLIS lists as npm packages. None by default, as each has its own licence.
FROM node:24-bookworm-slim AS clis
ARG CLIS=""
# The links to Yarn lead outside /usr/local, which is all that is copied.
RUN rm -f /usr/local/bin/yarn /usr/local/bin/yarnpkg /usr/local/bin/docker-entrypoint.sh \
    && if [ -n "$CLIS" ]; then npm install --global $CLIS; fi

FROM debian:bookworm-slim
# curl runs the health check, openssh-client signs commits, and OpenCode searches with ripgrep.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git openssh-client ripgrep tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=clis /usr/local/ /usr/local/
COPY --from=build /out/bin/hopgate /usr/local/bin/hopgate
COPY LICENSE /usr/local/share/doc/hopgate/LICENSE
# A new named volume takes this folder's owner and mode.
RUN groupadd --gid 10001 hopgate \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/hopgate hopgate \
    && install --directory --owner hopgate --group hopgate --mode 700 /var/lib/hopgate

# By number, so that Kubernetes can verify `runAsNonRoot`.
USER 10001:10001
ENV HOME=/var/lib/hopgate HOPGATE_DATA_DIR=/var/lib/hopgate/data LANG=C.UTF-8
WORKDIR /var/lib/hopgate
VOLUME /var/lib/hopgate
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m \
    CMD ["curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "http://127.0.0.1:8700/readyz"]
# tini passes signals on, and reaps the processes that a killed sandbox leaves to process 1.
ENTRYPOINT ["tini", "--", "hopgate"]
CMD ["serve", "--listen", "0.0.0.0:8700"]
