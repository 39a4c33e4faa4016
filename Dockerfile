# With --build-arg BINARY=released, the image gets what scripts/release has built, and nothing is compiled.
ARG BINARY=compiled

FROM docker.io/library/rust:1.95-bookworm AS compiled
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
# The caches keep RocksDB, which takes most of the time, from being compiled again.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin raftmq && \
    install --strip target/release/raftmq /raftmq

FROM scratch AS released
COPY dist/raftmq /raftmq

FROM ${BINARY} AS binary

FROM docker.io/library/debian:bookworm-slim
# For `raftmq import` from a Redis that has a public certificate.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists
COPY --from=binary /raftmq /usr/local/bin/
RUN install -d -o 65532 -g 65532 /data
USER 65532:65532
VOLUME /data
ENV RAFTMQ_DATA_DIR=/data RAFTMQ_LISTEN=0.0.0.0:6379 RAFTMQ_HTTP_LISTEN=0.0.0.0:9379
# Clients, other nodes, and HTTP.
EXPOSE 6379 7379 9379
ENTRYPOINT ["raftmq"]
CMD ["serve"]
