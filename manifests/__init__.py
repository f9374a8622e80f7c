"""Packages the enclave for Gramine. Run `python -m manifests.build` from the checkout's root."""
