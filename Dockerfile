# Docker's default seccomp profile forbids io_uring: run this with packaging/seccomp.json.
# docs/operations.md has the commands.

FROM rust:1.92-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bins \
    && mkdir /programs \
    && strip -o /programs/millrace target/release/millrace \
    && for name in broker observer loadgen; do \
        strip -o /programs/millrace-$name target/release/$name || exit; \
    done \
    && packaging/licenses >/third-party-licenses

FROM debian:bookworm-slim
RUN groupadd --gid 9092 millrace \
    && useradd --uid 9092 --gid 9092 --home-dir /var/lib/millrace --shell /usr/sbin/nologin millrace \
    && install -d -o millrace -g millrace -m 750 /var/lib/millrace
COPY --from=build /programs/ /usr/bin/
COPY --from=build /source/LICENSE /third-party-licenses /usr/share/doc/millrace/
ENV MILLRACE_DATA_DIR=/var/lib/millrace/broker \
    MILLRACE_OBSERVER_DATA_DIR=/var/lib/millrace/observer
# As numbers, so that an orchestrator can tell that it is not root.
USER 9092:9092
WORKDIR /var/lib/millrace
VOLUME /var/lib/millrace
EXPOSE 9092 9644
CMD ["millrace-broker"]
