# One non-recursive build. Each component has a fragment in mk/, and all output goes to $(BUILD).
#
# V=1 shows the commands, WERROR=1 makes warnings errors, SANITIZE=LIST turns on sanitizers.

VERSION := $(shell sed -n 's/^\#define SEN_VERSION "\(.*\)"/\1/p' include/sentinel/base.h)
SOVERSION := 1

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
has_modules = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo yes)
pkg_cflags = $(if $(strip $(1)),$(shell $(PKG_CONFIG) --cflags $(1)))
pkg_libs = $(if $(strip $(1)),$(shell $(PKG_CONFIG) --libs $(1)))
quote = '$(subst ','\'',$(1))'

# A recipe line starts with $(Q), or with $(call print_step,VERB,SUBJECT) to print a summary of the recipe.
Q := $(if $(V),,@)
print_step = $(if $(V),,@printf '  %-7s %s\n' '$(1)' '$(2)';)

# The project's own flags are separate from CFLAGS, which the user may override.
SEN_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Isrc
SEN_CFLAGS := -std=c23 -pthread -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt \
	-ffp-contract=off -Wall -Wextra -Wconversion $(if $(WERROR),-Werror) \
	$(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),-mcx16) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
SEN_LDFLAGS := -pthread $(if $(SANITIZE),-fsanitize=$(SANITIZE))

# Only tests and examples are in C++.
CXXFLAGS ?= $(CFLAGS)
cxx = $(CXX) -std=c++23 -Iinclude $(CPPFLAGS) $(filter -W% -pthread -fsanitize% -fno-sanitize%, \
	$(SEN_CFLAGS)) $(CXXFLAGS)
cxx_link_flags = $(LDFLAGS) -Wl,-rpath,$(abspath $(BUILD)/lib)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all test interop demo bench clean help FORCE

# Tests and lint run on every core by default. Benchmarks must not run in parallel.
ifeq ($(MAKELEVEL) $(filter-out test lint,$(or $(MAKECMDGOALS),all)),0 )
MAKEFLAGS += -j$(shell nproc) --output-sync=target
endif

# Each object's flags are saved in a .flags file, for clang-tidy.
source_flags = $(SEN_CPPFLAGS) $(if $(filter tests/%,$<),-Itests) $(TARGET_CFLAGS) $(CPPFLAGS) \
	$(SEN_CFLAGS)
$(BUILD)/obj/%.o: %.c $(BUILD)/settings | required-packages
	@mkdir -p $(@D) && printf '%s\n' $(source_flags) >$(@:.o=.flags)
	$(call print_step,CC,$<)$(CC) $(source_flags) $(CFLAGS) -MMD -MP -c $< -o $@

# A change of compiler or flags rebuilds everything, except under a plain `make install`.
SETTINGS := CC CPPFLAGS CFLAGS LDFLAGS SANITIZE WERROR
settings := $(foreach name,$(SETTINGS),$(name)=$($(name)))
settings_given := $(filter command environment,$(foreach name,$(SETTINGS),$(origin $(name))))
ifneq ($(MAKECMDGOALS) $(settings_given),install )
ifneq ($(settings),$(shell cat $(BUILD)/settings 2>/dev/null))
$(BUILD)/settings: FORCE
endif
endif
$(BUILD)/settings: | required-packages
	@scripts/require-c23 $(CC)
	@mkdir -p $(@D) && printf '%s\n' $(call quote,$(settings)) >$@

# libsentinel.so exports only the public API, so each optional library links its own copy of the
# stateless internal modules that it uses.
SUPPORT_SOURCES := $(filter-out src/base/epoch.c src/base/retire_list.c src/base/error.c, \
	$(wildcard src/base/*.c src/platform/*.c src/io/*.c src/document/json_*.c src/rules/diff.c))
SUPPORT_ARCHIVE := $(BUILD)/obj/support.a
$(SUPPORT_ARCHIVE): $(call objects,$(SUPPORT_SOURCES))
	$(call print_step,AR,$@)rm -f $@ && $(AR) rcs $@ $^

# The test helpers: "support/x.h" in C, and the package `support` in Python.
TEST_HELPERS := $(BUILD)/obj/test_helpers.a
$(TEST_HELPERS): $(call objects,$(filter-out %/self_test.c,$(wildcard tests/support/*.c)))
	$(call print_step,AR,$@)rm -f $@ && $(AR) rcs $@ $^
export PYTHONPATH := $(CURDIR)/tests
export MYPYPATH := $(CURDIR)/tests

# $(call library,NAME,SOURCES,PKG-CONFIG MODULES,PROJECT LIBRARIES THAT IT USES)
# -z nodelete keeps it mapped after dlclose, when an exiting thread may be running its destructor.
define library
LIBRARIES += $(1)
MODULES_$(1) := $(3)
USES_$(1) := $(4)
$(call objects,$(2)): TARGET_CFLAGS = $$(call pkg_cflags,$(3))
$(BUILD)/lib/lib$(1).a: $(call objects,$(2))
	@mkdir -p $$(@D) && rm -f $$@
	$$(call print_step,AR,$$@)$$(AR) rcs $$@ $$^
$(BUILD)/lib/lib$(1).so: $(call objects,$(2)) $(4:%=$(BUILD)/lib/lib%.so) \
		$(if $(4),$(SUPPORT_ARCHIVE)) src/exports.map
	@mkdir -p $$(@D)
	$$(call print_step,LINK,$$@)$$(CC) $$(CFLAGS) $$(SEN_LDFLAGS) $$(LDFLAGS) -shared \
		-Wl,-soname,lib$(1).so.$(SOVERSION) $(if $(4),-Xlinker -rpath='$$$$ORIGIN') \
		-Wl,--version-script=src/exports.map -Wl,--as-needed -Wl,-z,nodelete \
		$$(filter %.o %.so %.a,$$^) \
		$$(call pkg_libs,$(3)) -lm -o $$@.$(VERSION)
	$(Q)ln -sf lib$(1).so.$(VERSION) $$@.$(SOVERSION) && ln -sf lib$(1).so.$(SOVERSION) $$@
all: $(BUILD)/lib/lib$(1).a $(BUILD)/lib/lib$(1).so
endef

# $(call program,DIRECTORY/NAME,SOURCES,PKG-CONFIG MODULES,PROJECT LIBRARY FILES)
# `make` builds, and `make install` installs, the programs whose directory is bin. A program with
# a source under tests/ also links the test helpers.
define program
PROGRAMS += $(filter bin/%,$(1))
all: $(addprefix $(BUILD)/,$(filter bin/%,$(1)))
$(call objects,$(2)): TARGET_CFLAGS = $$(call pkg_cflags,$(3))
$(BUILD)/$(1): $(call objects,$(2)) $(4:%=$(BUILD)/lib/%) \
		$(if $(filter tests/%,$(2)),$(TEST_HELPERS))
	@mkdir -p $$(@D)
	$$(call print_step,LINK,$$@)$$(CC) $$(CFLAGS) $$(SEN_LDFLAGS) $$(LDFLAGS) \
		-Wl,-rpath,'$$$$ORIGIN/../lib' $$(filter-out $(TEST_HELPERS),$$^) $$(TARGET_LDFLAGS) \
		$$(filter $(TEST_HELPERS),$$^) $$(call pkg_libs,$(3)) -lm -o $$@
endef

# $(call add_test_target,GOAL,NAME,COMMAND,PREREQUISITES) adds `make run-NAME` to GOAL. The command
# runs in the project's root, with BUILD, CC, CXX and SANITIZE set.
define add_test_target
.PHONY: run-$(2)
$(1): run-$(2)
run-$(2): $(4) $(if $(filter $(PYTHON),$(3)),$(VENV_READY))
	$(Q)BUILD='$(BUILD)' CC='$(CC)' CXX='$(CXX)' SANITIZE='$(SANITIZE)' V='$(V)' \
		scripts/run-test $(2) $(3)
endef

# $(call script_test,NAME,COMMAND,PREREQUISITES) adds a test to `make test`. It passes if COMMAND
# exits with status 0.
script_test = $(call add_test_target,test,$(1),$(2),$(3))

# $(call interop_test,NAME,COMMAND,PREREQUISITES) adds such a test to `make interop`.
interop_test = $(call add_test_target,interop,$(1),$(2),$(3))

# $(call test,DIRECTORY/NAME,EXTRA SOURCES,EXTRA MODULES,EXTRA PROJECT LIBRARIES) builds
# tests/DIRECTORY/NAME.c on the static libraries; `make run-DIRECTORY/NAME` runs it, under EMULATOR
# if that is set.
define test
TESTS += $(1)
$(call program,tests/$(1),tests/$(1).c $(2),cmocka $(3) $(CORE_MODULES),$(4:%=lib%.a) libsentinel.a)
$(call script_test,$(1),$(EMULATOR) $(BUILD)/tests/$(1),$(BUILD)/tests/$(1))
endef

# $(call lint_check,NAME,COMMAND,FILES) adds `make lint-NAME` to `make lint`. It runs COMMAND again
# when one of FILES has changed.
define lint_check
.PHONY: lint-$(1)
LINT_CHECKS += lint-$(1)
lint-$(1): $(BUILD)/lint/$(1).ok
$(BUILD)/lint/$(1).ok: $(3)
	$$(call print_step,LINT,$(1))$(2)
	@mkdir -p $$(@D) && touch $$@
endef

# $(call type_check,NAME,PYTHON FILES) adds a lint_check that runs mypy.
type_check = $(call lint_check,$(1),$(VENV)/bin/mypy --strict \
	--cache-dir=$(BUILD)/mypy/$(1) $(2),$(2) $(VENV_READY))

CORE_MODULES := jansson yaml-0.1 libpcre2-8
CORE_DIRECTORIES := platform base limit document rules rules/* core core/* slots io cluster \
	cluster/quota cluster/shm datasource datasource/file
CORE_SOURCES := $(wildcard $(CORE_DIRECTORIES:%=src/%/*.c))
$(eval $(call library,sentinel,$(CORE_SOURCES),$(CORE_MODULES)))

# mk/tools.mk comes first because the other fragments use its variables. LATE_FRAGMENTS come last
# because they use the libraries, programs and tests that the others declare.
LATE_FRAGMENTS := $(patsubst %,mk/%.mk,faults bounds soak fuzz install lint packages)
include mk/tools.mk $(filter-out mk/tools.mk $(LATE_FRAGMENTS),$(sort $(wildcard mk/*.mk))) \
	$(wildcard $(LATE_FRAGMENTS))

all: ## Build the libraries and programs

test: all ## Run the tests
	@echo 'All tests passed.'

interop: ## Run the tests that need large external dependencies

clean: ## Remove the build directory
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile mk/*.mk | sort | expand -t 20

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
