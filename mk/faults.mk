# Fault injection: failed allocations, and unusual clocks, threads and processes in the host.

FAULT_MODULES := $(sort $(ADMIN_MODULES) $(REDIS_MODULES) sqlite3)
HAVE_ALL_LIBRARIES := $(call has_modules,$(FAULT_MODULES))
STORE_FIXTURES := tests/faults/stores.c tests/datasource/server.c $(SOURCE_HARNESS)
all_libraries_test = $(call test,faults/$(1),$(2),$(FAULT_MODULES),\
	$(addprefix sentinel-,admin nacos redis sqlite))

$(foreach name,threads clocks,$(eval $(call test,faults/$(name),tests/engine/fixture.c)))
ifeq ($(HAVE_ALL_LIBRARIES),yes)
$(eval $(call all_libraries_test,process,$(STORE_FIXTURES)))
endif

PLUGIN := $(BUILD)/tests/faults/plugin.so
$(PLUGIN): $(call objects,$(CORE_SOURCES))
	@mkdir -p $(@D)
	$(call print_step,LINK,$@)$(CC) $(CFLAGS) $(SEN_LDFLAGS) $(LDFLAGS) -shared $^ \
		$(call pkg_libs,$(CORE_MODULES)) -lm -o $@
$(eval $(call test,faults/unloading))
run-faults/unloading: $(PLUGIN) $(BUILD)/lib/libsentinel.so

# These and the fuzz targets link the code of sentinel-rls, without its main function.
ifdef RLS
RLS_LIBRARY_SOURCES := $(filter-out %/main.c,$(RLS_SOURCES))
RLS_TEST_OBJECTS := $(call objects,tests/faults/memory_rls.c \
	$(wildcard tests/fuzz/rls*.c tests/fuzz/grpc*.c))
$(RLS_TEST_OBJECTS): $(RLS_GENERATED)/messages.pb-c.c
$(RLS_TEST_OBJECTS): SEN_CPPFLAGS += -isystem $(RLS_GENERATED)
endif

# ThreadSanitizer does not support replacing malloc.
ifeq ($(findstring thread,$(SANITIZE)),)
$(eval $(call test,faults/memory_engine,tests/faults/allocator.c tests/engine/fixture.c))
ifeq ($(HAVE_ALL_LIBRARIES),yes)
$(eval $(call all_libraries_test,memory_sources,tests/faults/allocator.c $(STORE_FIXTURES)))
$(eval $(call all_libraries_test,memory_admin,tests/faults/allocator.c tests/admin/service.c))
$(eval $(call all_libraries_test,memory_redis,tests/faults/allocator.c $(REDIS_FIXTURE_SOURCES)))
endif
ifdef RLS
$(eval $(call test,faults/memory_rls,tests/faults/allocator.c tests/fuzz/grpc_client.c \
	$(SOURCE_HARNESS) $(RLS_LIBRARY_SOURCES),$(RLS_MODULES) libcurl,sentinel-admin sentinel-redis))
endif
endif
