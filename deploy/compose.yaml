# Not run: see docs/deploy.md. It reads the certificates and credentials that pakt.toml names in /etc/pakt.
# In production, someone other than the host's operator runs `postgres` and `attestor`.
x-pakt: &pakt
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  stop_grace_period: 40s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: pakt
      POSTGRES_DB: witness
      POSTGRES_PASSWORD: ${WITNESS_DB_PASSWORD:?set WITNESS_DB_PASSWORD}
    networks: [store]
    volumes: ["witness:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U pakt -d witness
      interval: 5s

  attestor:
    <<: *pakt
    command: [attestor]
    environment:
      PAKT_ATTESTOR_STORE: postgresql://pakt@postgres/witness
      PGPASSWORD: ${WITNESS_DB_PASSWORD:?set WITNESS_DB_PASSWORD}
    depends_on:
      postgres: { condition: service_healthy }
    networks: [default, store]
    ports: ["7001:7001"]
    volumes:
      - ./pakt.toml:/etc/pakt/pakt.toml:ro
      # The directory, because `pakt access` replaces the file.
      - /etc/pakt/attestor:/etc/pakt/attestor:ro
      - attestor:/var/lib/pakt-attestor
    healthcheck:
      test: curl -fsS 127.0.0.1:9101/metrics | grep -x 'pakt_ready 1.0'
      interval: 5s

  host:
    <<: *pakt
    command: [host]
    environment:
      # The attestor's certificate must name `attestor` too.
      PAKT_HOST_ATTESTOR: attestor:7001
    devices: [/dev/sgx_enclave]
    ports: ["7000:7000"]
    volumes:
      - ./pakt.toml:/etc/pakt/pakt.toml:ro
      - /etc/pakt/host:/etc/pakt/host:ro
      - /opt/pakt/enclave:/opt/pakt/enclave:ro
      - /var/run/aesmd:/var/run/aesmd
      - host:/var/lib/pakt-host
    healthcheck:
      test: curl -fsS 127.0.0.1:9100/metrics | grep -x 'pakt_ready 1.0'
      interval: 5s
      start_period: 2m

  api:
    <<: *pakt
    command: [api]
    environment:
      # The host's certificate must name `host` too.
      PAKT_API_HOST: host:7000
      PAKT_API_WITNESS: attestor:7001
    ports: ["8443:8443"]
    volumes:
      - ./pakt.toml:/etc/pakt/pakt.toml:ro
      - /etc/pakt/api:/etc/pakt/api:ro
    healthcheck:
      # Its certificate is for its public name.
      test: curl -fsS --insecure https://127.0.0.1:8443/health
      interval: 5s

networks:
  store: { internal: true }

volumes:
  witness:
  attestor:
  host:
