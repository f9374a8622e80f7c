.PHONY: soak-crashes

soak-crashes: install
	$(BIN)/python -m tests.crashes.kills --kills $(or $(KILLS),1000) --seed $(or $(SEED),0)
