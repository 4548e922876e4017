# The prefork example, and the tests of cluster mode. The code itself is part of libsentinel.

$(eval $(call test,cluster/backend,tests/engine/fixture.c))
$(BUILD)/tests/cluster/backend: TARGET_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc
$(foreach name,limits process_crashes steps file shared_state, \
	$(eval $(call test,cluster/$(name),tests/cluster/shm_fixture.c tests/engine/fixture.c)))

ifeq ($(HAVE_ADMIN),yes)
$(eval $(call program,examples/prefork-server,examples/prefork/server.c,, \
	libsentinel-admin.so libsentinel.so))
$(eval $(call test,cluster/prefork))
run-cluster/prefork: $(BUILD)/examples/prefork-server
endif
