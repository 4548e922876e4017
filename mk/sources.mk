# Rule sources. The interface, edits and the file source are part of libsentinel; each other store
# is a library of its own, built when its dependency is present.

PACKAGES += libsqlite3-dev libcurl4-openssl-dev libhiredis-dev libssl-dev
PACKAGES_test += redis-tools openssl curl

SOURCE_HARNESS := tests/datasource/harness.c
STORE_HARNESS := $(SOURCE_HARNESS) tests/datasource/any_store.c
LOCAL_STORE_HARNESS := $(STORE_HARNESS) tests/datasource/durability.c
REMOTE_STORE_HARNESS := $(STORE_HARNESS) tests/datasource/server.c

$(foreach name,tasks sources edits,$(eval $(call test,datasource/$(name),$(SOURCE_HARNESS) \
	tests/datasource/memory_store.c)))
$(foreach name,file_watch files document_editor,$(eval $(call test,datasource/$(name),$(SOURCE_HARNESS))))
$(eval $(call test,datasource/file_write,$(LOCAL_STORE_HARNESS)))

$(eval $(call program,examples/hot-reload,examples/hot_reload.c,,libsentinel.so))
$(eval $(call program,examples/custom-source,examples/custom_source.c,,libsentinel.so))
$(eval $(call script_test,datasource/examples,tests/datasource/examples.sh,\
	$(BUILD)/examples/hot-reload $(BUILD)/examples/custom-source))

ifeq ($(call has_modules,sqlite3),yes)
$(eval $(call library,sentinel-sqlite,$(wildcard src/datasource/sqlite/*.c),sqlite3 jansson,sentinel))
$(eval $(call test,datasource/sqlite,$(LOCAL_STORE_HARNESS),sqlite3,sentinel-sqlite))
endif

ifeq ($(call has_modules,libcurl),yes)
$(eval $(call library,sentinel-nacos,$(wildcard src/datasource/nacos/*.c src/io/http_client/*.c),\
	libcurl jansson,sentinel))
$(eval $(call test,datasource/nacos,$(REMOTE_STORE_HARNESS),libcurl,sentinel-nacos))
endif
$(eval $(call type_check,fake-nacos-server,tests/datasource/fake_nacos_server.py))

REDIS_MODULES := hiredis libssl libcrypto
ifeq ($(call has_modules,$(REDIS_MODULES)),yes)
$(eval $(call library,sentinel-redis,$(wildcard src/*/redis/*.c),\
	$(REDIS_MODULES),sentinel))
$(eval $(call test,datasource/redis,$(REMOTE_STORE_HARNESS),$(REDIS_MODULES),sentinel-redis))
$(eval $(call test,datasource/redis_url,,$(REDIS_MODULES),sentinel-redis))
endif

ifeq ($(call has_modules,sqlite3 libcurl $(REDIS_MODULES)),yes)
$(eval $(call program,tests/sources-speed,tests/datasource/speed.c,,\
	$(foreach name,-sqlite -nacos -redis,libsentinel$(name).so) libsentinel.so))

.PHONY: bench-sources
bench-sources: $(BUILD)/tests/sources-speed ## Time edits; REDIS=URL and NACOS=ADDRESS add stores
	$(Q)$< $(BUILD) $(call quote,$(REDIS)) $(call quote,$(NACOS))
endif
