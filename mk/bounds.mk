# Input just past each stated limit, and high-cardinality names, origins and values. `make test`
# runs the quick cases, and `make bounds` all of them.

PACKAGES_test += time
PACKAGES_bounds += $(PACKAGES_test)

CARDINALITY_TEST := $(BUILD)/tests/bounds/high_cardinality
HISTORY_TEST := $(BUILD)/tests/bounds/history
ENTRY_POINTS_TEST := $(PYTHON) -B tests/bounds/entry_points.py
BOUNDS_PROGRAMS := $(BUILD)/tests/bounds-host $(CLI) $(RLS)

$(eval $(call test,bounds/high_cardinality,tests/engine/fixture.c))
$(eval $(call program,tests/bounds/history,tests/bounds/history.c tests/admin/service.c,\
	cmocka $(ADMIN_MODULES) $(CORE_MODULES),libsentinel-admin.a libsentinel.a))
$(eval $(call program,tests/bounds-host,tests/bounds/host.c,,\
	$(foreach name,-admin -nacos -redis -sqlite,libsentinel$(name).so) libsentinel.so))

# Under a sanitizer there is no memory to measure, and the inputs would take minutes.
ifeq ($(HAVE_ALL_LIBRARIES) $(notdir $(RLS)) $(SANITIZE),yes sentinel-rls )
$(eval $(call script_test,bounds/entry_points,$(ENTRY_POINTS_TEST),$(BOUNDS_PROGRAMS)))
endif

.PHONY: bounds
bounds: $(VENV_READY)
bounds: $(CARDINALITY_TEST) $(HISTORY_TEST) $(BOUNDS_PROGRAMS) ## Exceed each limit and print the cost; ARGS selects tests
	$(Q)EVERY_CASE=1 BUILD='$(BUILD)' $(ENTRY_POINTS_TEST) $(ARGS)
	$(Q)$(if $(ARGS),,EVERY_CASE=1 $(CARDINALITY_TEST) && $(HISTORY_TEST))
