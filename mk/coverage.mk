# Test coverage of the engine. `make coverage` builds a copy for gcov in a separate directory.

PACKAGES_coverage += $(PACKAGES_test)

# Each directory of src/ in this list, with its subdirectories, must reach both percentages.
COVERED_DIRECTORIES := platform base limit document rules core slots
MIN_LINE_COVERAGE := 95
MIN_BRANCH_COVERAGE := 85

GCOVR := $(VENV)/bin/gcovr
COVERAGE := $(BUILD)/coverage

# Its expansion is deferred, because later fragments add to TESTS.
COVERAGE_TESTS = conformance/core conformance/extended cli/check cli/replay quota/quota \
	$(addprefix cluster/,backend limits shared_state) \
	$(addprefix datasource/,document_editor edits file_watch file_write files tasks) \
	$(addprefix faults/,clocks threads memory_engine) \
	$(filter $(addsuffix /%,$(COVERED_DIRECTORIES) engine races),$(TESTS))

# Nothing is optimized or inlined, so that each branch of the source counts once.
COVERAGE_FORKS := $(call objects,tests/coverage/forks.c)
COVERAGE_SETTINGS := CC=gcc CFLAGS='-O0 --coverage -fprofile-update=atomic' \
	CPPFLAGS=-Dalways_inline=unused LDFLAGS='$(COVERAGE_FORKS) -Wl,--wrap=_exit'

# The gcov notes of an earlier run whose source files no longer exist.
stale_notes = $(filter-out $(patsubst %.c,$(COVERAGE)/obj/%.gcno,$(shell find src -name '*.c')),\
	$(shell find $(COVERAGE)/obj/src -name '*.gcno' 2>/dev/null))

.PHONY: coverage
coverage: $(COVERAGE_FORKS) $(VENV_READY) ## Measure the engine's line and branch coverage
	$(Q)mkdir -p $(COVERAGE)/html && find $(COVERAGE) -name '*.gcda' -delete
	$(Q)rm -f $(stale_notes)
	$(Q)$(MAKE) --no-print-directory -j$(shell nproc) BUILD=$(COVERAGE) $(COVERAGE_SETTINGS) \
		$(COVERAGE_TESTS:%=run-%)
	$(call print_step,REPORT,$(COVERAGE)/html/index.html)$(GCOVR) \
		$(COVERED_DIRECTORIES:%=--filter src/%/) --json $(COVERAGE)/counts.json \
		--html-details $(COVERAGE)/html/index.html $(COVERED_DIRECTORIES:%=$(COVERAGE)/obj/src/%)
	$(Q)status=0; for directory in $(COVERED_DIRECTORIES); do \
		echo "src/$$directory"; \
		$(GCOVR) --add-tracefile $(COVERAGE)/counts.json --filter src/$$directory/ --print-summary \
			--output $(COVERAGE)/$$directory.txt --fail-under-line $(MIN_LINE_COVERAGE) \
			--fail-under-branch $(MIN_BRANCH_COVERAGE) || status=1; \
	done; exit $$status
