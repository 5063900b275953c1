# make test runs everything. make e2e runs the end-to-end tests on one VARIANT:
#     make e2e VARIANT=asan PYTEST_ARGS='-k reload'
# A fragment adds a check of its own to `make test` with MORE_TESTS += target, and a program that
# end-to-end tests run with E2E_PROGRAMS += path.

TESTED_VARIANTS := release asan tsan
# End-to-end tests mostly wait for servers, so there are more of them at a time than cores.
E2E_WORKERS ?= $(shell echo $$(($(JOBS) < 4 ? $(JOBS) * 3 : 12)))

asan_selection := not release_only
tsan_selection := threaded and not release_only
THREADED_UNITS = $(basename $(notdir $(shell grep -lE 'pthread_create|uv_thread_create' tests/unit/*.c)))

export UBSAN_OPTIONS ?= print_stacktrace=1
export TSAN_OPTIONS ?= halt_on_error=1 atexit_sleep_ms=0

.PHONY: test e2e e2e-variants build-and-unit

# First everything that compiles, on all cores. Then the linters fill the time that the tests spend waiting.
test:
	@$(call install_packages,build run bench test)
	@$(MAKE) $(SUBMAKE_FLAGS) --output-sync WERROR=1 $(addprefix build-and-unit-,$(TESTED_VARIANTS))
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going WERROR=1 e2e-variants lint $(MORE_TESTS)
	@echo "All tests and checks passed."

build-and-unit-%: FORCE
	@$(MAKE) VARIANT=$* build-and-unit

# Expanded late, so that fragments read after this one count too.
.SECONDEXPANSION:
e2e build-and-unit: $(PROGRAM) $$(E2E_PROGRAMS)

build-and-unit: $(if $(filter tsan,$(VARIANT)),$(addprefix unit-,$(THREADED_UNITS)),unit)

e2e-variants:
	@status=0; for variant in $(TESTED_VARIANTS); do $(MAKE) VARIANT=$$variant e2e || status=1; done; exit $$status

e2e:
	RINGWAY=$(PROGRAM) $(PYTHON) -m pytest -q -n $(E2E_WORKERS) -m '$($(VARIANT)_selection)' $(PYTEST_ARGS) tests/e2e
