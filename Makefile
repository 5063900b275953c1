# make                             build build/ringway
# make VARIANT=debug|asan|tsan     build build/VARIANT/ringway
# make unit, make unit-NAME        build and run every tests/unit/*.c, or tests/unit/NAME.c
#
# The other targets (run, test, bench and so on) are in .mk files beside what they run.

VERSION := 0.1.0
VARIANT ?= release
# Debian's Python modules belong to Debian's interpreter, which may not be the first on PATH.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
LIBRARIES := libuv hiredis yaml-0.1 libxxhash zlib openssl libmicrohttpd jansson

release_flags := -O2 -g -flto=auto -fPIE -fno-plt -fstack-protector-strong -fstack-clash-protection \
	-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
debug_flags := -O0 -g
asan_flags := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_flags := -O1 -g -fsanitize=thread

ifndef $(VARIANT)_flags
$(error VARIANT is '$(VARIANT)'; choose release, debug, asan or tsan)
endif

# A newer compiler's new warning should not stop a user's build, so the release build opts in.
ifeq ($(VARIANT),release)
OUT := build
else
OUT := build/$(VARIANT)
WERROR ?= 1
endif

SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -Isrc -DRINGWAY_VERSION=\"$(VERSION)\" \
	$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null)
WARNINGS := -Wall -Wextra $(if $(filter 1,$(WERROR)),-Werror)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -pthread $($(VARIANT)_flags) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(WARNINGS) -pthread $($(VARIANT)_flags) $(CFLAGS) -pie \
	-Wl,--as-needed,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)
LIBS := $(shell pkg-config --libs $(LIBRARIES) 2>/dev/null) -lm $(LDLIBS)

objects_of = $(patsubst %.c,$(OUT)/objects/%.o,$(1))

PROGRAM := $(OUT)/ringway
ARCHIVE := $(OUT)/libringway.a
MAIN := src/cli/main.c
SOURCES := $(filter-out $(MAIN),$(wildcard src/*/*.c))
UNIT_NAMES := $(basename $(notdir $(wildcard tests/unit/*.c)))
UNIT_SUPPORT := $(call objects_of,$(wildcard tests/unit/support/*.c))

# For targets that install packages first: only a fresh make sees the libraries that just arrived.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all unit clean FORCE

all: $(PROGRAM)

$(PROGRAM): $(call objects_of,$(MAIN)) $(ARCHIVE)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS)

# The folders are prerequisites so that a deleted source leaves the archive.
$(ARCHIVE): $(call objects_of,$(SOURCES)) $(wildcard src/*/)
	@rm -f $@
	@$(AR) qcs $@ $(filter %.o,$^)

$(OUT)/objects/%.o: %.c $(OUT)/flags
	@echo "compile $< ($(VARIANT))"
	@mkdir -p $(@D)
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(call objects_of,src/admin/http.c): src/admin/page.html

# Rewritten only when the commands change, which then rebuilds everything.
$(OUT)/flags: FORCE
	@pkg-config --exists --print-errors --short-errors $(LIBRARIES) || \
		{ echo "A library is missing. On Debian, 'make packages' installs them all." >&2; exit 1; }
	@mkdir -p $(@D)
	@echo '$(COMPILE) $(LINK) $(LIBS)' | cmp -s - $@ || echo '$(COMPILE) $(LINK) $(LIBS)' >$@

$(OUT)/unit/%: $(OUT)/objects/tests/unit/%.o $(UNIT_SUPPORT) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS) -lcmocka

unit: $(addprefix unit-,$(UNIT_NAMES))

unit-%: $(OUT)/unit/% FORCE
	timeout 120 $<

clean:
	rm -rf build

-include $(wildcard conf/*/*.mk tests/*/*.mk)
-include $(wildcard $(OUT)/objects/*/*/*.d $(OUT)/objects/*/*/*/*.d)
