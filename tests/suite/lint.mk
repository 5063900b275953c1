# make lint runs every linter; make tidy/FILE.c runs clang-tidy on one file; make format rewrites C files.

tree_files = $(shell find src tests conf -name node_modules -prune -o -name '$(1)' -print 2>/dev/null)
C_FILES := $(call tree_files,*.c)

.PHONY: lint lint-format lint-tidy lint-python lint-layers format

lint: lint-format lint-python lint-tidy

lint-format:
	@clang-format --dry-run -Werror $(C_FILES) $(call tree_files,*.h)

format:
	@clang-format -i $(C_FILES) $(call tree_files,*.h)

lint-tidy: $(addprefix tidy/,$(C_FILES))

tidy/%: FORCE
	@clang-tidy --quiet $* -- $(SOURCE_FLAGS) -fno-caret-diagnostics

lint-python:
	@$(PYTHON) -m flake8 --jobs 1
