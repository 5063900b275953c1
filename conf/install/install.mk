# make install and make uninstall honour PREFIX, SYSCONFDIR and DESTDIR. An existing fleet file is left alone.

PREFIX ?= /usr/local
# A system-wide installation keeps its settings in /etc; any other stays inside its prefix.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system

installed_program = $(DESTDIR)$(PREFIX)/bin/ringway
installed_manual = $(DESTDIR)$(PREFIX)/share/man/man1/ringway.1
installed_docs = $(DESTDIR)$(PREFIX)/share/doc/ringway
installed_user = $(DESTDIR)$(PREFIX)/lib/sysusers.d/ringway.conf
installed_fleet = $(DESTDIR)$(SYSCONFDIR)/ringway/fleet.yaml
installed_units = $(DESTDIR)$(UNITDIR)

install_relocated = sed -e 's|/usr/bin/ringway|$(PREFIX)/bin/ringway|' -e 's|/etc/ringway|$(SYSCONFDIR)/ringway|g' \
	-e 's|@VERSION@|$(VERSION)|' $(1) | install -D -m 644 /dev/stdin "$(2)"

.PHONY: install uninstall

install: $(PROGRAM)
	install -D -m 755 $(PROGRAM) "$(installed_program)"
	install -D -m 644 -t "$(installed_docs)" $(wildcard README.md CHANGELOG.md) conf/fleet.yaml
	install -D -m 644 -t "$(installed_docs)/docs" $(wildcard docs/*.md docs/*.png docs/*.svg)
	install -D -m 644 -t "$(installed_docs)/conf/monitoring" $(wildcard conf/monitoring/*)
	install -D -m 644 systemd/ringway.sysusers "$(installed_user)"
	install -D -m 644 -t "$(installed_units)" systemd/ringway.socket
	@$(call install_relocated,systemd/ringway.service,$(installed_units)/ringway.service)
	@$(call install_relocated,docs/ringway.1,$(installed_manual))
	@test -e "$(installed_fleet)" || $(call install_relocated,conf/install/fleet.yaml,$(installed_fleet))

uninstall:
	rm -f "$(installed_program)" "$(installed_manual)" "$(installed_user)" \
		"$(installed_units)/ringway.service" "$(installed_units)/ringway.socket"
	rm -rf "$(installed_docs)"
