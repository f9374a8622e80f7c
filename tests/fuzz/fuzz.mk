.PHONY: fuzz

.venv/fuzzer: .venv/installed requirements/fuzz.lock
	$(PIP) --require-hashes --no-deps -r requirements/fuzz.lock
	@touch $@

fuzz: .venv/fuzzer
	@$(BIN)/python -m tests.fuzz --seconds $(or $(SECONDS),600) \
		$(if $(TARGET),--target $(TARGET)) $(if $(JOBS),--jobs $(JOBS)) $(if $(INPUT),--input $(INPUT))
