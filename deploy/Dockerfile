# Both services. Not run: see docs/deploy.md. The host needs the Gramine that built its enclave.
ARG GRAMINE_IMAGE=gramineproject/gramine:1.9-noble
FROM ${GRAMINE_IMAGE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
WORKDIR /src
# The lock file includes the `postgres` extra, which compose.yaml's store needs.
COPY requirements/dev.lock requirements/
RUN python3 -m venv /opt/pakt/.venv \
    && /opt/pakt/.venv/bin/pip install --no-cache-dir --require-hashes --no-deps -r requirements/dev.lock
# .dockerignore lets through only the sources in these folders.
COPY pyproject.toml README.md ./
COPY api/pakt_api api/pakt_api
COPY attestation/pakt_attestation attestation/pakt_attestation
COPY attestor/pakt_attestor attestor/pakt_attestor
COPY client/pakt client/pakt
COPY enclave/pakt_enclave enclave/pakt_enclave
COPY host/pakt_host host/pakt_host
COPY proto/pakt_proto proto/pakt_proto
COPY service/pakt_service service/pakt_service
COPY simulator/pakt_simulator simulator/pakt_simulator
COPY venues/pakt_venues venues/pakt_venues
RUN /opt/pakt/.venv/bin/pip install --no-cache-dir --no-deps --no-build-isolation .

FROM base
COPY --from=build /opt/pakt/.venv /opt/pakt/.venv
WORKDIR /opt/pakt
ENV PAKT_CONFIG=/etc/pakt/pakt.toml
ENTRYPOINT ["/opt/pakt/.venv/bin/pakt"]
