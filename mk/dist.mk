# The source archive and the Debian packages, and the tests that install from them.

DIST := libsentinel-$(VERSION)
ARCHIVE := $(BUILD)/$(DIST).tar.gz
DEBS := $(BUILD)/deb

PACKAGES_deb += $(PACKAGES) build-essential debhelper
PACKAGES_interop += build-essential debhelper debootstrap git lintian
PACKAGES_test-fresh += debootstrap

.PHONY: dist deb test-fresh
dist: ## Make the source archive, in build/
	$(call print_step,TAR,$(ARCHIVE))scripts/write-archive $(DIST) $(BUILD)

# The packages are built from the archive, with Debian's flags instead of this make's.
# Build-Depends is not checked: make has installed the libraries, and the C23 compiler need not be
# Debian's.
deb: dist ## Make the Debian packages, in build/deb/
	$(Q)rm -rf $(DEBS) && mkdir -p $(DEBS) && tar -xzf $(ARCHIVE) -C $(DEBS)
	$(call print_step,DEB,$(DEBS))cd $(DEBS)/$(DIST) && \
		env $(addprefix -u ,MAKEFLAGS MFLAGS MAKELEVEL BUILD $(SETTINGS)) \
		dpkg-buildpackage --build=binary --no-sign --no-check-builddeps >../build.log 2>&1 || \
		{ tail -n 40 ../build.log; exit 1; }
	$(Q)rm -rf $(DEBS)/$(DIST) && ls $(DEBS)/*.deb | grep -v dbgsym

$(eval $(call interop_test,shipping/archive,tests/shipping/source.sh archive $(ARCHIVE),dist))
$(eval $(call interop_test,shipping/clone,tests/shipping/source.sh clone))
$(eval $(call interop_test,shipping/debs,\
	tests/shipping/debs.sh $(DEBS) $(VERSION) $$(PACKAGES_core) $$(PACKAGES),deb))

PAGES ?= $(shell grep -lx '```sh system' *.md docs/*.md)
test-fresh: dist ## As root: follow the README and the installation page in fresh Debian roots
	$(Q)for page in $(PAGES); do \
		BUILD='$(BUILD)' tests/shipping/fresh.sh $(ARCHIVE) $$page || exit; done
