# The libFuzzer targets. `make fuzz` rebuilds everything with clang and sanitizers, in a separate
# directory.

PACKAGES_fuzz += $(PACKAGES_test) clang-22 libclang-rt-22-dev llvm-22
PACKAGES_lint += libclang-rt-22-dev

comma := ,

# $(call fuzz_target,NAME,SOURCES,MODULES,PROJECT LIBRARIES,WRAPPED FUNCTIONS)
define fuzz_target
FUZZ_TARGETS += $(1)
$(call program,fuzz/$(1),tests/fuzz/fuzz.c $(2),$(3) $(CORE_MODULES),$(4:%=lib%.a) libsentinel.a)
$(BUILD)/fuzz/$(1): TARGET_LDFLAGS = -fsanitize=fuzzer $(5:%=-Wl$$(comma)--wrap=%)
.PHONY: fuzz-$(1)
fuzz-$(1): $(BUILD)/fuzz/$(1)
	$(Q)BUILD='$(BUILD)' tests/fuzz/run.sh $(1) $(or $(SECONDS),3)
endef

$(foreach name,json yaml,$(eval $(call fuzz_target,$(name),tests/fuzz/documents.c)))
$(eval $(call fuzz_target,traces,tests/fuzz/traces.c \
	$(filter-out %/main.c %/check.c,$(wildcard src/cli/*.c)),,,sen_lines_open))
$(eval $(call fuzz_target,shared_memory,tests/fuzz/shared_memory.c,,,\
	getentropy sen_shm_compute_layout))

ifeq ($(HAVE_ADMIN),yes)
$(eval $(call fuzz_target,requests,$(addprefix tests/,fuzz/requests.c fuzz/http_server.c \
	datasource/memory_store.c datasource/harness.c),$(ADMIN_MODULES) cmocka,sentinel-admin,\
	sen_server_listen sen_monitor_start))
$(eval $(call fuzz_target,nacos,tests/fuzz/nacos.c tests/fuzz/http_client.c,libcurl,\
	sentinel-nacos,clock_gettime poll))
endif

ifdef RLS
$(foreach name,rls_configs grpc,$(eval $(call fuzz_target,$(name),\
	$(addprefix tests/fuzz/,$(name).c rls.c grpc_client.c) $(RLS_LIBRARY_SOURCES),\
	$(RLS_MODULES) libcurl,sentinel-admin sentinel-redis,sen_files_poll)))
endif

.PHONY: fuzz
fuzz: ## Fuzz each parser, or those in TARGETS, for SECONDS
	$(Q)$(MAKE) --no-print-directory -k -j$(shell nproc) BUILD=$(BUILD)/fuzz CC=clang-22 \
		CFLAGS='-O1 -g' SANITIZE=address,undefined,fuzzer-no-link \
		$(addprefix fuzz-,$(or $(TARGETS),$(FUZZ_TARGETS)))
