# make deb builds build/ringway_VERSION_ARCHITECTURE.deb for the Debian release that it runs on.

DEB_OUT ?= $(OUT)
deb_stage = $(abspath $(DEB_OUT))/deb

.PHONY: deb
deb:
	@$(call install_packages,build deb)
	@rm -rf "$(deb_stage)"
	@$(MAKE) $(SUBMAKE_FLAGS) install DESTDIR="$(deb_stage)/debian/ringway" PREFIX=/usr SYSCONFDIR=/etc \
		UNITDIR=/lib/systemd/system
	@conf/deb/assemble "$(deb_stage)" $(VERSION)
