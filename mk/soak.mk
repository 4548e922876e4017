# The soak test. `make test` runs it for two seconds, but not under sanitizers, because it forks
# while other threads run.

PACKAGES_soak += $(PACKAGES_test)
SOAK := $(BUILD)/tests/soak

$(eval $(call program,tests/soak,$(wildcard tests/soak/*.c) $(REDIS_FIXTURE_SOURCES),cmocka hiredis,\
	libsentinel-admin.so libsentinel-redis.so libsentinel.so))
ifeq ($(HAVE_ALL_LIBRARIES) $(SANITIZE),yes )
$(eval $(call script_test,soak,$(SOAK) 2,$(SOAK)))
endif

.PHONY: soak
soak: $(SOAK) ## Run traffic, reloads, scrapes and Redis restarts for ten minutes, or SECONDS
	$(Q)$< $(or $(SECONDS),600)
