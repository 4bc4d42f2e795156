# Any Debian-based image with Rust and gcc. The build is native, so it serves amd64 and arm64 alike.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY crates crates
COPY docs/runbooks docs/runbooks
COPY chart/alerts.yaml chart/values.schema.json chart/values.yaml chart/
# A fixed-address binary has no relocations to write to at start-up, which saves resident memory.
# A panic aborts, so nothing needs the unwind tables, which are a tenth of the image. The C library still looks at
# their place as it starts. GNU ld's layout leaves zeros there and LLD's leaves nothing, hence the linker and the
# trial run.
# --target keeps those flags off build scripts and procedural macros.
# The cached build may be newer than these sources, hence the touch.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    target="$(rustc --print host-tuple)" && \
    touch src/*.rs crates/*/src/lib.rs docs/runbooks/*.rs && \
    RUSTFLAGS="-C target-feature=+crt-static -C relocation-model=static -C linker=gcc" \
    cargo build --profile dist --locked --no-default-features --bin nodenet --target "$target" && \
    objcopy -R .eh_frame -R .eh_frame_hdr "target/$target/dist/nodenet" /nodenet && \
    /nodenet --version

FROM scratch
LABEL org.opencontainers.image.title="nodenet" \
      org.opencontainers.image.description="Says what is broken in a Kubernetes node's network, why, and what to do" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /nodenet /nodenet
USER 65532:65532
ENTRYPOINT ["/nodenet"]
CMD ["agent"]
