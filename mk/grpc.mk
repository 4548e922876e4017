# The gRPC examples, and their test.

PACKAGES_interop += libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc

# Generated code and gRPC's headers are exempt from the project's warnings.
GRPC := $(BUILD)/obj/examples/grpc
GRPC_GENERATED := $(GRPC)/warehouse.pb.cc $(GRPC)/warehouse.grpc.pb.cc
grpc_flags = -isystem $(GRPC) $(call pkg_cflags,grpc++ protobuf)

$(GRPC_GENERATED) &: examples/grpc/warehouse.proto
	@mkdir -p $(GRPC)
	$(call print_step,PROTOC,$<)protoc -I$(<D) --cpp_out=$(GRPC) --grpc_out=$(GRPC) \
		--plugin=protoc-gen-grpc="$$(command -v grpc_cpp_plugin)" $<
$(GRPC_GENERATED:.cc=.o): %.o: %.cc $(BUILD)/settings
	$(call print_step,CXX,$<)$(cxx) $(grpc_flags) -w -c $< -o $@
# Debian's abseil includes <ciso646>, which warns since C++20.
$(addprefix $(GRPC)/,client.o server.o interceptors.o): $(GRPC)/%.o: examples/grpc/%.cc \
		$(GRPC_GENERATED) $(BUILD)/settings
	$(call print_step,CXX,$<)$(cxx) $(grpc_flags) -Wno-cpp -MMD -MP -c $< -o $@
$(EXAMPLES)/grpc-client $(EXAMPLES)/grpc-server: $(EXAMPLES)/grpc-%: $(GRPC)/%.o \
		$(GRPC)/interceptors.o $(GRPC_GENERATED:.cc=.o) $(BUILD)/lib/libsentinel.so
	@mkdir -p $(@D)
	$(call print_step,LINK,$@)$(cxx) $^ $(cxx_link_flags) $(call pkg_libs,grpc++ protobuf) -o $@

$(eval $(call program,tests/interop/grpc,tests/interop/grpc.c,cmocka))
$(eval $(call interop_test,interop/grpc,$(BUILD)/tests/interop/grpc, \
	$(BUILD)/tests/interop/grpc $(EXAMPLES)/grpc-client $(EXAMPLES)/grpc-server))
