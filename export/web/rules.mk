WEB := $(BUILD)/web
WEB_CASES := $(BUILD)/web-cases
WEB_TOOLCHAIN := --toolchain $(abspath export/web/toolchain.cmake)

.PHONY: web test-web bench-web

web: $(VENV)/installed-cmake export/web/node_modules
	$(call cmake_build,web-simd,$(WEB_TOOLCHAIN) -DTFSPARSE_SIMD128=ON)
	$(call cmake_build,web-scalar,$(WEB_TOOLCHAIN) -DTFSPARSE_SIMD128=OFF)
	export/web/node_modules/.bin/tsc --project export/web --outDir $(WEB)
	cp export/web/index.html export/web/package.json $(WEB)
	cp $(BUILD)/web-simd/web/tfsparse_web.wasm $(WEB)/tfsparse_simd.wasm
	cp $(BUILD)/web-scalar/web/tfsparse_web.wasm $(WEB)/tfsparse.wasm

test-cross: test-web

test-web: web tests/web/node_modules $(CORPUS)/saved
	rm -rf $(WEB_CASES)
	PYTHONPATH=tests $(BIN)/python -m web.cases $(CORPUS) $(WEB_CASES)
	WEB=$(WEB) CASES=$(WEB_CASES) node --test --test-reporter=dot tests/web/*.test.js

bench-web: web benchmarks/web/node_modules $(VENV)/installed
	$(BIN)/python -m benchmarks.web $(BUILD)/web-models
	node benchmarks/web/bench.js $(WEB) $(BUILD)/web-models

%/node_modules: %/package.json
	npm install --prefix $* --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
