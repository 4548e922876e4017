# `make lint` checks every source file that has changed since it last passed.
# `make lint FILES='a.c b.h'` runs only clang-format and clang-tidy, on those files.

CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
PACKAGES_lint += clang-format-22 clang-tidy-22 shellcheck

source_files := $(shell find include src tests examples scripts .ci -name node_modules -prune \
	-o -type f -print 2>/dev/null)

shell_scripts := $(shell grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh$$' \
	$(filter scripts/% tests/bin/% .ci/% %.sh,$(source_files)))
$(eval $(call lint_check,shell,shellcheck -x $(shell_scripts),$(shell_scripts)))

$(eval $(call lint_check,includes,$(PYTHON) scripts/check-includes,\
	scripts/check-includes $(filter src/%.c src/%.h,$(source_files)) $(VENV_READY)))
$(eval $(call type_check,scripts,scripts/check-includes))
ifeq ($(SANITIZE),)
$(eval $(call script_test,scripts/check_includes,$(PYTHON) -B tests/scripts/check_includes.py))
endif

python_files := $(filter %.py scripts/check-includes,$(source_files))
ifneq ($(python_files),)
$(eval $(call lint_check,ruff,$(VENV)/bin/ruff check --quiet --no-cache $(python_files),\
	$(python_files) ruff.toml $(VENV_READY)))
endif

# A fragment lists in TIDY_SKIP the C files that compile only with the packages of `make interop`.
lint_files := $(filter %.c %.h %.cc %.cpp %.hpp,$(or $(wildcard $(FILES)),$(source_files)))
tidy_files := $(filter-out $(TIDY_SKIP),$(filter %.c,$(lint_files)))

.PHONY: lint
lint: ## Check the format, and run the linters and type checkers
lint: $(lint_files:%=$(BUILD)/lint/%.format) $(tidy_files:%.c=$(BUILD)/lint/%.tidy)
lint: $(if $(FILES),,$(LINT_CHECKS))
	@echo 'Lint found nothing.'

$(BUILD)/lint/%.format: % .clang-format
	$(Q)$(CLANG_FORMAT) --dry-run -Werror $<
	@mkdir -p $(@D) && touch $@

# The object supplies the flags, and the dependency on the headers that the file includes.
.SECONDARY: $(call objects,$(tidy_files))
$(BUILD)/lint/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy tests/.clang-tidy
	$(call print_step,TIDY,$<)xargs -d '\n' -a $(BUILD)/obj/$*.flags \
		$(CLANG_TIDY) --quiet $< -- -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@

.PHONY: format
format: ## Rewrite the C and C++ files in the project's format
	$(Q)$(CLANG_FORMAT) -i $(lint_files)
