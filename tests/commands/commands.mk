# make command-reference rewrites docs/commands.md from the command table.

COMMAND_PROBE := $(OUT)/command-probe
E2E_PROGRAMS += $(COMMAND_PROBE)

$(COMMAND_PROBE): $(call objects_of,tests/commands/probe.c) $(ARCHIVE)
	@$(LINK) -o $@ $^ $(LIBS)

.PHONY: command-reference
command-reference: $(COMMAND_PROBE)
	$(PYTHON) tests/commands/reference.py $< >$(OUT)/commands.md
	mv $(OUT)/commands.md docs/commands.md

HIREDIS_CLIENT := $(OUT)/hiredis-client
E2E_PROGRAMS += $(HIREDIS_CLIENT)

$(HIREDIS_CLIENT): $(call objects_of,tests/commands/hiredis_client.c)
	@$(LINK) -o $@ $^ $(LIBS) -lcmocka
