# sclapa with STAR and the extras 'hpc' and 'deseq2', at the versions in requirements.lock.
#
#   docker build -t sclapa .
#   docker run --rm --read-only --tmpfs /tmp --user "$(id -u):$(id -g)" -v "$PWD:/data" sclapa demo -o demo

FROM debian:bookworm-slim AS build
# Some dependencies have no wheel for some platforms.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ python3-dev python3-venv
COPY requirements.lock /src/
RUN python3 -m venv /opt/sclapa && /opt/sclapa/bin/pip install --no-cache-dir --no-deps -r /src/requirements.lock
COPY pyproject.toml README.md LICENSE /src/
COPY sclapa_cli /src/sclapa_cli
RUN /opt/sclapa/bin/pip install --no-cache-dir --no-deps /src && /opt/sclapa/bin/pip check && chmod -R a+rX /opt/sclapa

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends python3 rna-star && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/sclapa /opt/sclapa
ENV PATH=/opt/sclapa/bin:$PATH LANG=C.UTF-8
USER 65534:65534
WORKDIR /data
ENTRYPOINT ["sclapa"]
