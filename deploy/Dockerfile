# Both services. Not run: see docs/deploy.md. The host needs the Gramine that built its enclave.
ARG GRAMINE_IMAGE=gramineproject/gramine:1.9-noble
FROM ${GRAMINE_IMAGE}

RUN apt-get update && apt-get install --yes --no-install-recommends curl make python3-venv

WORKDIR /opt/pakt
COPY . .
# The lock file includes the `postgres` extra, which compose.yaml's store needs.
RUN make install

ENV PAKT_CONFIG=/etc/pakt/pakt.toml
ENTRYPOINT ["/opt/pakt/.venv/bin/pakt"]
