# make lint runs every linter; make tidy/FILE.c runs clang-tidy on one file; make format rewrites C files.

tree_files = $(shell find src tests conf docs systemd -name node_modules -prune -o -name '$(1)' -print 2>/dev/null)
C_FILES := $(call tree_files,*.c)
TYPED_PYTHON = $(filter-out tests/%,$(call tree_files,*.py)) $(wildcard tests/suite/*.py tests/bench/*.py)

.PHONY: lint lint-format lint-tidy lint-python lint-layers format

lint: lint-format lint-layers lint-python lint-tidy

lint-format:
	@clang-format --dry-run -Werror $(C_FILES) $(call tree_files,*.h)

format:
	@clang-format -i $(C_FILES) $(call tree_files,*.h)

lint-tidy: $(addprefix tidy/,$(C_FILES))

tidy/%: FORCE
	@nice clang-tidy --quiet $* -- $(SOURCE_FLAGS) -fno-caret-diagnostics

lint-python:
	@$(PYTHON) -m flake8 --jobs 1
	@MYPYPATH=tests/e2e $(PYTHON) -m mypy --no-error-summary --cache-dir build/mypy --disallow-untyped-defs \
		--disable-error-code import --follow-imports skip $(TYPED_PYTHON)

lint-layers:
	@$(PYTHON) tests/suite/check_layers.py src
