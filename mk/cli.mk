# sentinelctl, its tests, and the conformance cases that it replays. It links libsentinel
# statically, so that it runs wherever it is copied.

# Without libcurl, the remote commands still exist, and fail with a message that names it.
CLI_CURL := $(if $(call has_modules,libcurl),libcurl)
CLI_SOURCES := $(filter-out %curl.c,$(wildcard src/cli/*.c src/cli/remote/*.c)) \
	$(if $(CLI_CURL),src/cli/remote/curl.c src/io/http_client/http_client.c,src/cli/remote/no_curl.c)

CLI := $(BUILD)/bin/sentinelctl
$(eval $(call program,bin/sentinelctl,$(CLI_SOURCES),$(CORE_MODULES) $(CLI_CURL),libsentinel.a))

CLI_TESTS := main check replay trace
$(foreach name,$(CLI_TESTS),$(eval $(call test,cli/$(name),tests/cli/run.c)))
$(CLI_TESTS:%=run-cli/%): $(CLI)

$(eval $(call script_test,conformance/core,tests/conformance/run.sh core,$(CLI)))
$(eval $(call script_test,conformance/extended,tests/conformance/run.sh extended,$(CLI)))

PACKAGES_bench-replay += time
.PHONY: bench-replay
bench-replay: $(CLI) ## Time sentinelctl replay; ARGS is the number of calls
	$(Q)BUILD='$(BUILD)' tests/cli/speed.sh $(ARGS)
