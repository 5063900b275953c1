# make run starts four Redis nodes and the proxy on conf/fleet.yaml, until Ctrl-C.

.PHONY: run
run:
	@$(call install_packages,build run)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@exec conf/run/local-fleet $(PROGRAM) conf/fleet.yaml
