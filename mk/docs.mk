# The test of the manual: its snippets, links and names.

PACKAGES_test += curl

$(eval $(call type_check,docs,$(wildcard tests/docs/*.py)))

# The test skips the commands of any program whose dependencies are missing.
DOCS_PROGRAMS := $(BUILD)/examples/tcp-server
ifeq ($(HAVE_ADMIN),yes)
DOCS_PROGRAMS += $(addprefix $(BUILD)/examples/,http-service prefork-server)
endif
ifeq ($(call has_modules,sqlite3 hiredis libssl libcrypto),yes)
DOCS_PROGRAMS += $(BUILD)/tests/docs-store
$(eval $(call program,tests/docs-store,tests/docs/store.c,, \
	libsentinel-sqlite.so libsentinel-redis.so libsentinel.so))
endif

ifeq ($(SANITIZE),)
$(eval $(call script_test,docs,$(PYTHON) -B tests/docs/check.py,all $(DOCS_PROGRAMS)))
$(eval $(call interop_test,interop/docs,$(PYTHON) -B tests/docs/check.py interop, \
	$(addprefix $(BUILD)/,examples/grpc-server examples/grpc-client tests/datasource/nacos)))
endif
