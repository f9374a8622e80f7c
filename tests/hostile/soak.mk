STEPS ?= 1000000
SEED ?= 0

.PHONY: soak soak-simulation mutants

soak: soak-simulation soak-crashes

soak-simulation: install
	$(BIN)/python -m tests.hostile soak --steps $(STEPS) --seed $(SEED)

mutants: install
	$(BIN)/python -m tests.hostile mutants

-include tests/crashes/crashes.mk
-include tests/fuzz/fuzz.mk
