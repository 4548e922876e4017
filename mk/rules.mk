# The tests of rules and rule documents, and the benchmark of parsing and writing them.

$(foreach name,samples syntax dialects limits json structs matching items boundaries diff,\
	$(eval $(call test,rules/$(name),tests/rules/expect.c)))
$(BUILD)/tests/rules/limits: TARGET_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

$(eval $(call program,tests/rules-speed,tests/rules/speed.c,,libsentinel.so))

.PHONY: bench-rules
bench-rules: $(BUILD)/tests/rules-speed ## Time the parsing and writing of rule documents
	$(Q)$<
