FROM debian:12-slim AS build
WORKDIR /ringway
COPY conf/packages conf/packages
RUN conf/packages/install conf/packages/build.txt
COPY Makefile ./
COPY src src
RUN make -j"$(nproc)" && strip build/ringway

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libhiredis0.14 libjansson4 libmicrohttpd12 \
        libssl3 libuv1 libxxhash0 libyaml-0-2 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin ringway \
    && install -d -o ringway -g ringway /run/ringway
COPY --from=build /ringway/build/ringway /usr/local/bin/ringway
COPY conf/install/fleet.yaml /etc/ringway/fleet.yaml
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 6380 9380
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["ringway", "status", "/etc/ringway/fleet.yaml"]
ENTRYPOINT ["ringway"]
CMD ["serve", "/etc/ringway/fleet.yaml"]
