# Compiles to WebAssembly with Debian's clang-19, lld-19, wasi-libc and wasm32 libc++. `make web` uses it.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET wasm32-wasi)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

option(TFSPARSE_SIMD128 "Use 128-bit SIMD" ON)
set(CMAKE_CXX_FLAGS_INIT "-fno-exceptions -fno-rtti -mbulk-memory -mnontrapping-fptoint")
if(TFSPARSE_SIMD128)
  string(APPEND CMAKE_CXX_FLAGS_INIT " -msimd128")
endif()
