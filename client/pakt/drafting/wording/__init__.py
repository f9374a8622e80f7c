"""The review's sentences. They live outside the enclave, so that rewording one changes no measurement."""
