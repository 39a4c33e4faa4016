FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
# The caches keep RocksDB, which takes most of the time, from being compiled again.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin raftmq && \
    install --strip target/release/raftmq /raftmq

FROM docker.io/library/debian:bookworm-slim
# For `raftmq import` from a Redis that has a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /raftmq /usr/local/bin/
RUN install -d -o 65532 -g 65532 /data
USER 65532:65532
VOLUME /data
ENV RAFTMQ_DATA_DIR=/data RAFTMQ_LISTEN=0.0.0.0:6379 RAFTMQ_HTTP_LISTEN=0.0.0.0:9379
# Clients, other nodes, and HTTP.
EXPOSE 6379 7379 9379
ENTRYPOINT ["raftmq"]
CMD ["serve"]
