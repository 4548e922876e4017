# The build with other toolchains: clang, for this machine and for aarch64 under qemu-user.

CORE_TESTS = $(filter engine/% rules/% slots/% guard/%,$(TESTS)) conformance/core \
	conformance/extended

# qemu-user cannot exec another cross-built program, or single-step one with ptrace.
EMULATED_TESTS = $(CORE_TESTS) $(filter-out cluster/redis_% cluster/prefork cluster/steps, \
	$(filter races/% cluster/% quota/%,$(TESTS)))

PACKAGES_test-clang += $(PACKAGES) libcmocka-dev clang-22
.PHONY: test-clang
test-clang: ## Build with clang, and run the core's tests
	$(Q)$(MAKE) --no-print-directory BUILD=$(BUILD)/clang CC=clang-22 WERROR=1 all \
		$(CORE_TESTS:%=run-%)

AARCH64 := $(abspath $(BUILD))/aarch64
SYSROOT := $(AARCH64)/sysroot
# The cross gcc may predate C23. Its package provides the linker and the runtime that clang uses.
PACKAGES_test-aarch64 += clang-22 gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
PACKAGES_interop += $(PACKAGES_test-aarch64)

# These are unpacked instead of installed, so that dpkg needs no second architecture.
SYSROOT_PACKAGES := libjansson4 libjansson-dev libyaml-0-2 libyaml-dev libpcre2-8-0 libpcre2-dev \
	libxxhash-dev libcmocka0 libcmocka-dev
$(SYSROOT)/unpacked:
	$(call print_step,UNPACK,$(@D))scripts/packages unpack arm64 $(@D) $(SYSROOT_PACKAGES) && touch $@

sysroot_libraries := $(SYSROOT)/usr/lib/aarch64-linux-gnu
.PHONY: test-aarch64
interop: test-aarch64
test-aarch64: $(SYSROOT)/unpacked ## Run the core's and cluster mode's tests on aarch64, under qemu-user
	$(Q)PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(sysroot_libraries)/pkgconfig \
		PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) $(MAKE) -k --no-print-directory -j$$(nproc) \
		BUILD=$(BUILD)/aarch64 CC='clang-22 --target=aarch64-linux-gnu' WERROR=1 \
		AR=aarch64-linux-gnu-ar CPPFLAGS='-isystem $(SYSROOT)/usr/include' \
		EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(sysroot_libraries)' \
		$(EMULATED_TESTS:%=run-%)
