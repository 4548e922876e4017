# The first program, the HTTP and TCP examples, the demo, and their tests.

PACKAGES_demo += libmicrohttpd-dev curl
PACKAGES_test += libmicrohttpd-dev libcurl4-openssl-dev curl

EXAMPLES := $(BUILD)/examples
$(eval $(call program,examples/first,examples/first.c,,libsentinel.so))
$(eval $(call program,examples/http-service,examples/http/service.c,libmicrohttpd, \
	libsentinel-admin.so libsentinel.so))
$(eval $(call program,examples/tcp-server,examples/tcp/server.c,,libsentinel.so))

demo: $(EXAMPLES)/http-service ## Watch the example service limit a load; STAY=1 keeps it running
	$(Q)STAY='$(STAY)' examples/http/demo.sh $< examples/http/rules.yaml

$(foreach name,first http tcp,$(eval $(call test,examples/$(name))))
run-examples/first: $(EXAMPLES)/first
run-examples/http: $(EXAMPLES)/http-service
run-examples/tcp: $(EXAMPLES)/tcp-server

# The demo takes ten seconds of real time, which is too long for every `make test`.
$(eval $(call interop_test,examples/demo,tests/examples/demo.sh,$(EXAMPLES)/http-service))
