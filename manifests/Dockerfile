# Builds the production enclave on Gramine's official image. From the checkout's root:
#   docker build -f manifests/Dockerfile --output build/enclave .
# To reproduce a measurement, pass the same image digest and Ubuntu snapshot as its builder did.
ARG GRAMINE_IMAGE=gramineproject/gramine:1.9-noble
FROM ${GRAMINE_IMAGE} AS build

# Installing python3-venv can update the interpreter, which is measured, so the archive's date is fixed.
ARG UBUNTU_SNAPSHOT=20261201T000000Z
RUN apt-get update --snapshot "$UBUNTU_SNAPSHOT" \
    && apt-get install --snapshot "$UBUNTU_SNAPSHOT" --yes --no-install-recommends make python3-venv

WORKDIR /pakt
COPY . .
RUN make enclave

FROM scratch
COPY --from=build /pakt/build/enclave /
