# make bench                       the headline table
# make bench ONLY='wide get-p16'   files or rows of tests/bench/scenarios, by name or pattern; 'all' for all
# make bench BENCH_ARGS=--help     the driver's other options
# A scenario that needs a program of its own adds it as a prerequisite of bench-programs.

LOAD := $(OUT)/bench/load

$(LOAD): $(call objects_of,$(wildcard tests/bench/load/*.c)) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS)

.PHONY: bench bench-programs
bench-programs: $(PROGRAM) $(LOAD)
E2E_PROGRAMS += $(LOAD)

bench:
	@$(call install_packages,build run bench)
	@$(MAKE) $(SUBMAKE_FLAGS) bench-programs
	@set -f; RINGWAY=$(PROGRAM) PYTHONPATH=tests/e2e:tests $(PYTHON) -m bench $(BENCH_ARGS) $(ONLY)
