# The Redis token backend, which is part of sentinel-redis: its scripts, tests and benchmark.

PACKAGES_lint += lua-check
PACKAGES_bench-redis += $(PACKAGES) redis-tools

LUA_DIRECTORY := src/cluster/redis/lua
REDIS_LUA := $(filter-out %/meta.lua,$(wildcard $(LUA_DIRECTORY)/*.lua))
$(call objects,src/cluster/redis/script.c): $(REDIS_LUA)
$(eval $(call lint_check,lua,luacheck -q --no-color --std lua51 --max-line-length 100 $(REDIS_LUA) \
	--read-globals redis struct cmsgpack KEYS ARGV new_limiter make_refund,$(REDIS_LUA)))

# Debian has no type checker for Lua, so it is taken from conda-forge unless it is installed.
LUALS := $(or $(shell command -v lua-language-server),$(BUILD)/luals/bin/lua-language-server)
$(BUILD)/luals/bin/lua-language-server:
	@command -v micromamba >/dev/null || \
		{ echo 'To check the Lua, install lua-language-server or micromamba.' >&2; exit 1; }
	$(call print_step,CONDA,$@)micromamba create --quiet --yes --prefix $(abspath $(BUILD)/luals) \
		--channel conda-forge lua-language-server=3.17.1 >/dev/null && touch $@
$(eval $(call lint_check,lua-types,$(LUALS) --check $(LUA_DIRECTORY) --checklevel=Warning \
	--logpath=$(abspath $(BUILD)/lint/luals) --metapath=$(abspath $(BUILD)/lint/luals/meta), \
	$(wildcard $(LUA_DIRECTORY)/*.lua) $(LUA_DIRECTORY)/.luarc.json $(LUALS)))

ifeq ($(call has_modules,hiredis libssl libcrypto),yes)
REDIS_FIXTURE_SOURCES := tests/cluster/redis_fixture.c tests/datasource/harness.c tests/datasource/server.c
$(foreach name,limits no_sleep outages servers processes quota, \
	$(eval $(call test,cluster/redis_$(name),$(REDIS_FIXTURE_SOURCES),hiredis libssl libcrypto,sentinel-redis)))
$(eval $(call interop_test,cluster/redis_faults,$(BUILD)/tests/cluster/redis_processes '*',\
	$(BUILD)/tests/cluster/redis_processes))

$(eval $(call program,bench/redis,tests/bench/redis.c,hiredis,libsentinel-redis.so libsentinel.so))
$(BUILD)/bench/redis: $(call objects,$(BENCH_SCENARIOS))
test: $(BUILD)/bench/redis
endif

.PHONY: bench-redis
bench-redis: $(BUILD)/bench/redis ## Time the Redis backend, and measure its load on a server
	$(Q)$<
