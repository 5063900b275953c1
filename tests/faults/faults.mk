# make soak                                  the fault test, for about ten minutes
# make soak SOAK_ARGS='cache --seed 7 --runs 1'   one run again; --help lists the options

.PHONY: soak
soak:
	@$(call install_packages,build run test)
	@$(MAKE) $(SUBMAKE_FLAGS) $(PROGRAM)
	@RINGWAY=$(PROGRAM) PYTHONPATH=tests/e2e:tests $(PYTHON) -m faults $(SOAK_ARGS)
