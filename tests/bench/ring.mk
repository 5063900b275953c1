# make bench-ring prints the tables of docs/placement.md. A plain make bench starts with them.

RING_BENCH := $(OUT)/bench/ring

$(RING_BENCH): $(call objects_of,tests/bench/ring_bench.c) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS)

.PHONY: bench-ring
bench-ring:
	@$(call install_packages,build)
	@$(MAKE) $(SUBMAKE_FLAGS) $(RING_BENCH)
	@$(RING_BENCH)

bench: $(if $(filter-out all,$(ONLY))$(BENCH_ARGS),,bench-ring)
