# The test that compares the exported symbols and the public types with their baseline.

$(eval $(call type_check,abi,tests/abi/check.py))

.PHONY: update-abi
update-abi: all $(VENV_READY) ## Record the current exported symbols and public types
	$(Q)BUILD='$(BUILD)' CC='$(CC)' $(PYTHON) -B tests/abi/check.py update $(LIBRARIES)

# LIBRARIES is expanded late, because later fragments append to it.
ifeq ($(SANITIZE),)
$(eval $(call script_test,abi,$(PYTHON) -B tests/abi/check.py check $$(LIBRARIES),all))
endif
