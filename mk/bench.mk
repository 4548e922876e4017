# The benchmark. Like an installed program, it uses only the public API of the shared library.

BENCH_SCENARIOS := $(addprefix tests/bench/,scenarios.c fixture.c round.c)
BENCH_MODES := $(addprefix tests/bench/,main.c speed.c memory.c load.c)
$(eval $(call program,bench/bench,$(BENCH_MODES) $(BENCH_SCENARIOS),,libsentinel.so))

bench: $(BUILD)/bench/bench ## Time calls; or ARGS="memory", "load" or "SCENARIO THREADS"
	$(Q)$< $(ARGS)

PACKAGES_bench-instructions += valgrind
$(eval $(call program,bench/instructions,tests/bench/instructions.c $(BENCH_SCENARIOS),,\
	libsentinel.so))

.PHONY: bench-instructions
bench-instructions: $(BUILD)/bench/instructions ## Count instructions per call; ARGS selects scenarios, BASELINE=FILE compares
	$(Q)BASELINE=$(call quote,$(BASELINE)) tests/bench/instructions.sh $< $(ARGS)

$(eval $(call test,bench/steady,$(BENCH_SCENARIOS)))
$(BUILD)/tests/bench/steady: TARGET_LDFLAGS = $(shell \
	sed -n 's/^COUNT([^,]*,[^,]*, \([a-z_]*\),.*)$$/-Wl,--wrap=\1/p' tests/bench/steady.c)
test: $(BUILD)/bench/bench $(BUILD)/bench/instructions
