# make fuzz runs libFuzzer on every tests/fuzz/*.c in turn; make fuzz-NAME, on one.
#     make fuzz-request FUZZ_SECONDS=600
# A target starts from tests/fuzz/NAME.dict and tests/fuzz/seeds/NAME, where they exist. What it learns stays
# in build/fuzz/corpus. A failing input is saved as build/fuzz/NAME-crash-*; to replay it, pass it to
# build/fuzz/fuzzers/NAME.

FUZZ_SECONDS ?= 30
FUZZ_NAMES := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_BUILD = VARIANT=fuzz CC=clang fuzz_flags='$(asan_flags) -fsanitize=fuzzer-no-link'
FUZZ_SUPPORT := $(call objects_of,tests/unit/support/frame_properties.c)

.PHONY: fuzz
fuzz: $(addprefix fuzz-,$(FUZZ_NAMES))

fuzz-%: FORCE
	@$(call install_packages,build fuzz)
	@$(MAKE) $(SUBMAKE_FLAGS) $(FUZZ_BUILD) build/fuzz/fuzzers/$*
	@mkdir -p build/fuzz/corpus/$*
	build/fuzz/fuzzers/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -max_len=2048 -verbosity=0 -print_funcs=0 \
		-print_final_stats=1 -artifact_prefix=build/fuzz/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		build/fuzz/corpus/$* $(wildcard tests/fuzz/seeds/$*)

$(OUT)/fuzzers/%: $(OUT)/objects/tests/fuzz/%.o $(FUZZ_SUPPORT) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)
