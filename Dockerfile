FROM rust:1.100-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /sitrep
COPY . .
RUN cargo build --release --locked --package sitrep && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /sitrep/target/release/sitrep /usr/local/bin/sitrep
COPY --from=build --chown=nonroot:nonroot /data /data
# Off loopback, the two OTLP listeners need an ingest token.
ENV SITREP_DATA=/data SITREP_LISTEN=0.0.0.0:3000 SITREP_OTLP_HTTP=0.0.0.0:4318 SITREP_OTLP_GRPC=0.0.0.0:4317
VOLUME /data
EXPOSE 3000 4317 4318
ENTRYPOINT ["sitrep"]
CMD ["serve"]
