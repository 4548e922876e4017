# The tests of the engine, on a simulated clock.

# lost_races needs --wrap, which link-time optimization defeats.
ENGINE_TESTS := $(filter-out fixture $(if $(findstring -flto,$(CFLAGS)),lost_races),\
	$(basename $(notdir $(wildcard tests/engine/*.c))))
$(foreach name,$(ENGINE_TESTS),$(eval $(call test,engine/$(name),tests/engine/fixture.c)))
$(BUILD)/tests/engine/unregistered_threads: TARGET_LDFLAGS = -Wl,--wrap=pthread_setspecific

# For a longer search: python3 tests/engine/oracle/compare.py --help
$(eval $(call script_test,engine/oracle,$(PYTHON) -B tests/engine/oracle/compare.py \
	$(BUILD)/bin/sentinelctl tests/conformance $(if $(SANITIZE),--seeds 24),$(BUILD)/bin/sentinelctl))
$(eval $(call type_check,oracle,$(wildcard tests/engine/oracle/*.py)))
