# Included by the Makefile. docs/android.md says what these check.
FUZZ := $(BUILD)/fuzz
FUZZ_SANITIZE := fuzzer,$(ASAN)
FUZZ_ARGS ?= -seed=1 -runs=50000

.PHONY: test-android test-fuzz
test-cross: test-android test-fuzz

test-android: $(VENV)/installed-cmake $(CORPUS)/saved
	XDG_CACHE_HOME=$(abspath $(BUILD))/cache CORPUS=$(CORPUS) $(BIN)/pytest -q tests/android/under_qemu.py

# Not taking the host for x86-64 leaves only the portable kernels.
test-fuzz: $(VENV)/installed-cmake $(CORPUS)/saved
	$(call cmake_build,fuzz,-DCMAKE_CXX_COMPILER=clang++-19 -DTFSPARSE_SANITIZE=$(FUZZ_SANITIZE) \
		-DTFSPARSE_ON_X86_64=OFF) --target fuzz
	mkdir -p $(FUZZ)/found
	find $(CORPUS) -name '*.tflite' -size -16k -exec cp {} $(FUZZ)/found ';'
	$(FUZZ)/standalone/fuzz -verbosity=0 -print_funcs=0 -timeout=60 -artifact_prefix=$(FUZZ)/ $(FUZZ_ARGS) $(FUZZ)/found
