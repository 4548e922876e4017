# Installs the Debian packages that a goal lacks, before anything is built for it.
#
# A fragment adds its build dependencies to PACKAGES, and those of a single goal to PACKAGES_<goal>.
# `make demo` and `make bench` install only PACKAGES_core and their own.

PACKAGES_core := gcc libc6-dev pkg-config libjansson-dev libyaml-dev libpcre2-dev libxxhash-dev
PACKAGES_test += $(PACKAGES) libcmocka-dev
PACKAGES_lint += $(PACKAGES_test) $(PACKAGES_demo)
PACKAGES_interop += $(PACKAGES_test)

# No goal installs a package that starts a service. tests/bin replaces the commands that only such
# packages provide.
export PATH := $(PATH):$(CURDIR)/tests/bin

package_goals := $(foreach goal,$(MAKECMDGOALS), \
	$(if $(filter demo bench,$(goal))$(PACKAGES_$(goal)),$(goal)))
goal_packages := $(sort $(foreach goal,$(package_goals),$(PACKAGES_core) $(PACKAGES_$(goal))))
dry_run := $(findstring n,$(firstword -$(MAKEFLAGS)))

# Make restarts after it has remade an included file, and so detects the newly installed
# libraries. It remakes such a file even in a dry run.
ifeq ($(MAKE_RESTARTS)$(dry_run),)
missing_packages := $(if $(goal_packages),$(shell scripts/packages missing $(goal_packages)))
ifneq ($(missing_packages),)
$(shell mkdir -p $(BUILD) && touch $(BUILD)/packages.mk)
include $(BUILD)/packages.mk
# The + disables output buffering, because sudo may ask for a password.
$(BUILD)/packages.mk: FORCE
	+@scripts/packages install $(missing_packages) && rm $@ && touch -d '1 second ago' $@
endif
endif

.PHONY: required-packages
required-packages:
	@PKG_CONFIG='$(PKG_CONFIG)' scripts/packages require '$(CORE_MODULES) libxxhash' '$(PACKAGES_core)'

ifeq ($(SANITIZE),)
$(eval $(call script_test,packages,tests/install/packages.sh))
endif
