# The tests of the scoped guard and the call wrapper, as C and as C++.

PACKAGES_test += g++

$(eval $(call test,guard/guard))
$(eval $(call script_test,guard/guard-c++,$(BUILD)/tests/guard/guard-c++, \
	$(BUILD)/tests/guard/guard-c++))
$(BUILD)/tests/guard/guard-c++: tests/guard/guard.c $(BUILD)/lib/libsentinel.so \
		$(wildcard include/sentinel/*.h)
	@mkdir -p $(@D)
	$(call print_step,CXX,$<)$(cxx) $(call pkg_cflags,cmocka) -x c++ $< -x none $(filter %.so,$^) \
		$(cxx_link_flags) $(call pkg_libs,cmocka) -o $@
