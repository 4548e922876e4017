# The test of the system sampler, which measures load and CPU usage.

$(eval $(call test,slots/system_sampler))
