# The checks of tests/support/. The Makefile links its C helpers into every test program.

$(eval $(call test,support/self_test))
$(eval $(call type_check,support,$(wildcard tests/support/*.py)))
