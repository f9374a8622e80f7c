# ENCLAVE_PYTHON names the interpreter to put in the enclave, and ENCLAVE_KEY an SGX signing key.
.PHONY: enclave enclave-simulated

enclave: install
	@$(BIN)/python -m manifests.build production $(if $(ENCLAVE_KEY),--key "$(ENCLAVE_KEY)")

enclave-simulated: install
	@$(BIN)/python -m manifests.build simulated
