# packages-NAME installs what is missing from conf/packages/NAME.txt; make packages, what the build needs.
# install_packages does so for several lists in one go, since two runs of apt cannot overlap.

install_packages = conf/packages/install $(patsubst %,conf/packages/%.txt,$(1))

.PHONY: packages
packages: packages-build

packages-%: FORCE
	@$(call install_packages,$*)
