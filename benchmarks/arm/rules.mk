QEMU_PLUGIN := $(BUILD)/qemu_plugin.so

.PHONY: bench-arm

bench-arm: arm64 $(ARM64_ROOT)/proc/cpuinfo $(QEMU_PLUGIN) $(VENV)/installed
	$(BIN)/python -m benchmarks.arm --library $(BUILD)/arm64/libtfsparse_delegate.so \
		--root $(ARM64_ROOT) --plugin $(QEMU_PLUGIN) $(ARGS)

$(QEMU_PLUGIN): benchmarks/arm/plugin.cc
	mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -Wall -Wextra -shared -fPIC $< -o $@
