# sentinel-admin with its console, and its tests.

PACKAGES += libmicrohttpd-dev libcurl4-openssl-dev
PACKAGES_demo += libmicrohttpd-dev libcurl4-openssl-dev
PACKAGES_interop += chromium chromium-driver

ADMIN_MODULES := libmicrohttpd libcurl jansson
HAVE_ADMIN := $(call has_modules,$(ADMIN_MODULES))

CONSOLE := src/admin/console
$(eval $(call lint_check,console,$(TSC) --project $(CONSOLE),$(wildcard $(CONSOLE)/*) $(TSC)))

ifeq ($(HAVE_ADMIN),yes)
ADMIN_ASSETS := $(wildcard $(addprefix $(CONSOLE)/*.,html css js svg)) src/admin/openapi.json
$(BUILD)/generated/assets.c: src/admin/embed.sh $(ADMIN_ASSETS)
	@mkdir -p $(@D)
	$(call print_step,GEN,$@)sh $^ >$@

ADMIN_DIRECTORIES := admin $(addprefix admin/,dashboard logs metrics rest) io/http_client \
	io/http_server
ADMIN_SOURCES := $(wildcard $(ADMIN_DIRECTORIES:%=src/%/*.c)) $(BUILD)/generated/assets.c
$(eval $(call library,sentinel-admin,$(ADMIN_SOURCES),$(ADMIN_MODULES),sentinel))

ADMIN_TESTS := access commands push recorded rest writes metrics logs monitor lifecycle
admin_test = $(call test,admin/$(1),tests/admin/service.c $(2),$(ADMIN_MODULES),sentinel-admin)
$(foreach name,$(ADMIN_TESTS),$(eval $(call admin_test,$(name))))
$(eval $(call admin_test,cli,tests/cli/run.c))
run-admin/cli: $(BUILD)/bin/sentinelctl

SAMPLE_SERVICE := $(BUILD)/tests/admin-sample-service
ADMIN_PYTHON := env PYTHONPATH=tests:tests/admin no_proxy=localhost,127.0.0.1 $(PYTHON) -B
$(eval $(call program,tests/admin-sample-service,tests/admin/sample_service.c,,\
	libsentinel-admin.so libsentinel.so))
$(eval $(call script_test,admin/openapi,$(ADMIN_PYTHON) tests/admin/openapi.py,\
	$(SAMPLE_SERVICE)))
$(eval $(call interop_test,interop/console,$(ADMIN_PYTHON) tests/interop/admin/console.py,\
	$(SAMPLE_SERVICE)))
$(eval $(call interop_test,interop/dashboard,$(ADMIN_PYTHON) tests/interop/admin/dashboard.py,\
	$(BUILD)/examples/http-service))

# Installing the package that has promtool would start a Prometheus server, so it is only unpacked.
PROMTOOL := $(or $(shell command -v promtool),$(BUILD)/promtool/usr/bin/promtool)
$(BUILD)/promtool/usr/bin/promtool:
	$(call print_step,UNPACK,$@)scripts/packages unpack $$(dpkg --print-architecture) $(BUILD)/promtool \
		prometheus
$(eval $(call interop_test,interop/promtool,\
	$(ADMIN_PYTHON) tests/interop/admin/promtool.py $(PROMTOOL),$(SAMPLE_SERVICE) $(PROMTOOL)))

ADMIN_BENCH := tests/admin/bench.c $(addprefix tests/bench/,scenarios.c fixture.c round.c)
$(eval $(call program,bench/admin,$(ADMIN_BENCH),,libsentinel-admin.so libsentinel.so))
.PHONY: bench-admin
bench-admin: $(BUILD)/bench/admin ## Time calls and scrapes with the admin port; or ARGS=RESOURCES
	$(Q)$< $(ARGS)
endif
