# Installs every library that was built, with its headers and its pkg-config and CMake files, and
# the programs with their manual pages.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
MANDIR ?= $(PREFIX)/share/man
INSTALL ?= install
LDCONFIG ?= ldconfig

headers := $(wildcard include/sentinel/*)
manuals := $(PROGRAMS:bin/%=man/%.1)
cmake_dir := $(LIBDIR)/cmake/sentinel
cmake_file = $(call stage_path,$(cmake_dir)/sentinel-$(1).cmake)
stage_path = $(call quote,$(DESTDIR)$(1))

# The loader finds a library in a system directory only through its cache.
update_loader_cache = $(if $(DESTDIR),,\
	[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" $(LDCONFIG) || true)

define install_library
$(call print_step,INSTALL,lib$(1))$(INSTALL) -m 644 $(BUILD)/lib/lib$(1).a $(call stage_path,$(LIBDIR))
$(Q)$(INSTALL) -m 755 $(BUILD)/lib/lib$(1).so.$(VERSION) $(call stage_path,$(LIBDIR))
$(Q)cp -Pf $(BUILD)/lib/lib$(1).so.$(SOVERSION) $(BUILD)/lib/lib$(1).so $(call stage_path,$(LIBDIR))
$(Q)scripts/write-pc $(1) $(VERSION) '$(USES_$(1))' '$(MODULES_$(1))' $(call quote,$(PREFIX)) \
	$(call quote,$(LIBDIR)) $(call quote,$(INCLUDEDIR)) >$(call stage_path,$(PKGCONFIGDIR)/$(1).pc)
$(Q)chmod 644 $(call stage_path,$(PKGCONFIGDIR)/$(1).pc)

endef

define uninstall_library
$(call print_step,REMOVE,lib$(1))rm -f $(call stage_path,$(PKGCONFIGDIR)/$(1).pc) \
	$(foreach end,a so so.$(SOVERSION) so.$(VERSION),$(call stage_path,$(LIBDIR)/lib$(1).$(end)))

endef

.PHONY: install uninstall
install: all ## Install under PREFIX (default /usr/local), staged in DESTDIR if it is set
	$(Q)umask 022 && mkdir -p $(call stage_path,$(BINDIR)) $(call stage_path,$(LIBDIR)) \
		$(call stage_path,$(PKGCONFIGDIR)) $(call stage_path,$(INCLUDEDIR)/sentinel) \
		$(call stage_path,$(cmake_dir)) $(call stage_path,$(MANDIR)/man1)
	$(call print_step,INSTALL,headers)$(INSTALL) -m 644 $(headers) $(call stage_path,$(INCLUDEDIR)/sentinel)
	$(foreach name,$(LIBRARIES),$(call install_library,$(name)))
	$(call print_step,INSTALL,$(notdir $(PROGRAMS)))for program in $(PROGRAMS); do \
		$(INSTALL) -m 755 $(BUILD)/$$program $(call stage_path,$(BINDIR)) || exit; done
	$(Q)$(INSTALL) -m 644 $(manuals) $(call stage_path,$(MANDIR)/man1)
	$(Q)scripts/write-cmake $(call quote,$(LIBDIR)) $(call quote,$(INCLUDEDIR)) \
		$(foreach name,$(LIBRARIES),$(name) '$(USES_$(name))' \
		$(call quote,$(call pkg_libs,$(MODULES_$(name))))) >$(call cmake_file,config)
	$(Q)sed 's/@VERSION@/$(VERSION)/' cmake/sentinel-config-version.cmake.in \
		>$(call cmake_file,config-version)
	$(Q)chmod 644 $(call cmake_file,config) $(call cmake_file,config-version)
	$(Q)$(update_loader_cache)

uninstall: ## Remove the installed files
	$(foreach name,$(LIBRARIES),$(call uninstall_library,$(name)))
	$(call print_step,REMOVE,headers $(notdir $(PROGRAMS)))rm -f \
		$(foreach file,$(headers:include/%=%),$(call stage_path,$(INCLUDEDIR)/$(file))) \
		$(foreach file,$(notdir $(PROGRAMS)),$(call stage_path,$(BINDIR)/$(file))) \
		$(foreach file,$(notdir $(manuals)),$(call stage_path,$(MANDIR)/man1/$(file))) \
		$(call cmake_file,config) $(call cmake_file,config-version)
	$(Q)rmdir $(call stage_path,$(INCLUDEDIR)/sentinel) $(call stage_path,$(cmake_dir)) \
		2>/dev/null || true
	$(Q)$(update_loader_cache)

# A sanitized library links only into sanitized programs, and never statically.
PACKAGES_test += g++ cmake
PACKAGES_lint += mandoc
$(eval $(call lint_check,man,mandoc -T lint -W warning man/*.1,$(wildcard man/*.1)))
ifeq ($(SANITIZE),)
$(eval $(call script_test,install,tests/install/run.sh,all))
endif
