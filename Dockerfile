# HoloDeck in an image. By default it serves /agent/agent.yaml; docs/install.md has examples.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/holodeck-cli --root /installed

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/holodeck /usr/local/bin/
COPY LICENSE /usr/share/doc/holodeck/
# A volume takes the owner of the folder that it covers, so the cache's has to exist.
RUN useradd --uid 10001 --user-group --create-home holodeck \
    && install -d -o holodeck -g holodeck /agent /home/holodeck/.cache
USER 10001:10001
ENV HOME=/home/holodeck
WORKDIR /agent
EXPOSE 8000
ENTRYPOINT ["holodeck"]
# This refuses to start without HOLODECK_SERVE_TOKEN.
CMD ["serve", "--host", "0.0.0.0"]
