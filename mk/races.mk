# Concurrency tests of the engine: race tests, the model check, and the count of shared writes.

RACE_TESTS := $(filter-out thread_pool,$(basename $(notdir $(wildcard tests/races/*.c))))
$(foreach name,$(RACE_TESTS),\
	$(eval $(call test,races/$(name),tests/races/thread_pool.c tests/engine/fixture.c)))

$(BUILD)/tests/engine/lost_races: TARGET_LDFLAGS = \
	-Wl,--wrap=sen_leap_array_apply,--wrap=sen_pacer_apply

# Traced code calls tests/model/trace.c at each memory access, which excludes the real sanitizers.
ifeq ($(SANITIZE),)
traced_objects = $(patsubst %.c,$(BUILD)/obj/traced/%.o,$(1))
compile_traced = $(CC) $(source_flags) $(call pkg_cflags,$(CORE_MODULES)) $(CFLAGS) \
	-fsanitize=thread -fno-lto -fno-optimize-sibling-calls -MMD -MP -c $< -o $@
$(BUILD)/obj/traced/%.o: %.c $(BUILD)/settings | required-packages
	@mkdir -p $(@D)
	$(call print_step,TRACE,$<)$(compile_traced)

# These and their subdirectories hold the state that calls share. Rule parsing, for one, does not.
TRACED_DIRECTORIES := platform base limit core slots
TRACED_SOURCES := $(filter $(foreach name,$(TRACED_DIRECTORIES),src/$(name)/%),$(CORE_SOURCES))
TRACED_LIBRARY := $(call traced_objects,$(TRACED_SOURCES)) \
	$(call objects,$(filter-out $(TRACED_SOURCES),$(CORE_SOURCES)))

MODEL_SOURCES := $(filter-out %/shared_writes.c,$(wildcard tests/model/*.c))
MODEL_WRAPS := pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock getentropy free

# $(call model_check,NAME,LIBRARY OBJECTS,MODE)
define model_check
$(call program,model/$(1),$(MODEL_SOURCES),$(CORE_MODULES))
$(BUILD)/model/$(1): $(2)
$(BUILD)/model/$(1): TARGET_LDFLAGS = $(MODEL_WRAPS:%=-Wl,--wrap=%)
$(call script_test,model/$(1),$(BUILD)/model/$(1) $(3),$(BUILD)/model/$(1))
endef
$(eval $(call model_check,check,$(TRACED_LIBRARY),quick))

# $(call seeded_fault,NAME,SOURCE) applies tests/model/faults/NAME.sed to a copy of SOURCE. The model
# check must detect the resulting fault.
define seeded_fault
$(BUILD)/faults/$(1).c: tests/model/faults/$(1).sed $(2)
	@mkdir -p $$(@D)
	$$(call print_step,SEED,$(1))sed -f $$^ >$$@
	@! cmp -s $(2) $$@ || { echo '$$< no longer applies to $(2)' >&2; exit 1; }
$(call model_check,$(1),$(call traced_objects,$(BUILD)/faults/$(1).c) \
	$(filter-out $(call traced_objects,$(2)),$(TRACED_LIBRARY)),faulty)
FAULTY_CHECKS += $(BUILD)/model/$(1)
endef
$(eval $(call seeded_fault,no-seal,src/limit/leap_array.c))
$(eval $(call seeded_fault,unchecked-revoke,src/core/node/reservation.c))

.PHONY: model bench-lines
model: $(BUILD)/model/check $(FAULTY_CHECKS) ## Model-check the engine's thread interleavings
	$(Q)$< deep $(FAULTY_CHECKS:%=&& % faulty)

$(eval $(call program,model/shared_writes,tests/model/shared_writes.c tests/model/trace.c,\
	$(CORE_MODULES)))
$(BUILD)/model/shared_writes: $(call traced_objects,$(BENCH_SCENARIOS)) $(TRACED_LIBRARY)
$(BUILD)/model/shared_writes: TARGET_LDFLAGS = -Wl,--wrap=clock_gettime
test: $(BUILD)/model/shared_writes

bench-lines: $(BUILD)/model/shared_writes ## Count writes to shared cache lines; or ARGS="RATE SCENARIO"
	$(Q)$< $(ARGS)
endif
