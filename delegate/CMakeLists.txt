cmake_minimum_required(VERSION 3.18)
project(tfsparse VERSION 0.4.0 LANGUAGES CXX)
include(GNUInstallDirs)

option(TFSPARSE_WERROR "Treat warnings as errors" OFF)
option(TFSPARSE_TESTS "Build engine_test" OFF)
option(TFSPARSE_FIT_COSTS "Add the target fit_costs" OFF)
set(TFSPARSE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Without contraction, every copy of a loop rounds alike, so results do not depend on tiles or threads.
add_compile_options(-Wall -Wextra -ffp-contract=off)
if(TFSPARSE_WERROR)
  add_compile_options(-Werror)
endif()
if(TFSPARSE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${TFSPARSE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TFSPARSE_SANITIZE})
endif()

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS simd/*.cc engine/*.cc)
list(APPEND engine_sources kernels/dispatch.cc)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL wasm32)
  list(FILTER engine_sources EXCLUDE REGEX engine/run/thread_pool)  # See frontends/web/no_threads.cc.
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
else()
  find_package(Threads REQUIRED)
  link_libraries(${CMAKE_THREAD_LIBS_INIT})
endif()
add_library(engine OBJECT ${engine_sources})

include(engine/costs/tables.cmake)
include(kernels/kernels.cmake)

# A whole .tflite file in the engine: the models of tfsparse.h.
file(GLOB standalone_sources CONFIGURE_DEPENDS tflite/*.cc frontends/c/*.cc)
list(FILTER standalone_sources EXCLUDE REGEX "/frontends/c/delegate\\.cc$")
add_library(standalone OBJECT ${standalone_sources})
set_property(SOURCE frontends/c/boundary.cc PROPERTY COMPILE_DEFINITIONS TFSPARSE_VERSION="${PROJECT_VERSION}")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL wasm32)
  add_subdirectory(frontends/web web)
  return()
endif()
add_subdirectory(frontends/runner runner EXCLUDE_FROM_ALL)
add_subdirectory(frontends/litert litert)
if(TFSPARSE_SANITIZE MATCHES fuzzer)
  add_subdirectory(../tests/delegate/native/fuzz fuzz EXCLUDE_FROM_ALL)
endif()

file(GLOB plugin_sources CONFIGURE_DEPENDS frontends/plugin/*.cc)
add_library(plugin OBJECT ${plugin_sources} frontends/c/delegate.cc)

# A library with all of tfsparse.h.
function(add_tfsparse_library name type)
  add_library(${name} ${type})
  target_link_libraries(${name} PRIVATE "$<BUILD_INTERFACE:engine;standalone;plugin>")
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/frontends/c>)
  if(type STREQUAL SHARED AND NOT APPLE AND NOT WIN32)
    target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/frontends/c/exports.map)
  endif()
endfunction()

# The Python package's copy of the shared library. Its name has no version, which a wheel could not hold.
add_tfsparse_library(tfsparse_delegate SHARED)
if(APPLE)
  set_target_properties(tfsparse_delegate PROPERTIES SUFFIX .so)
endif()

# The C library. Until release 1.0, each minor release may change its ABI.
add_tfsparse_library(tfsparse SHARED)
add_library(tfsparse::tfsparse ALIAS tfsparse)
set_target_properties(tfsparse PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_tfsparse_library(tfsparse_static STATIC)
add_library(tfsparse::static ALIAS tfsparse_static)
set_target_properties(tfsparse_static PROPERTIES OUTPUT_NAME tfsparse EXPORT_NAME static)
# A C compiler does not link the C++ library by itself.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_LIBCPP_VERSION cstddef TFSPARSE_USES_LIBCXX)
if(TFSPARSE_USES_LIBCXX)
  set(runtime_flags -lc++ -lm ${CMAKE_THREAD_LIBS_INIT})
else()
  set(runtime_flags -lstdc++ -lm ${CMAKE_THREAD_LIBS_INIT})
endif()
target_link_libraries(tfsparse_static INTERFACE "$<INSTALL_INTERFACE:${runtime_flags}>")

if(SKBUILD OR TFSPARSE_PYTHON_HEADERS)
  add_subdirectory(frontends/python python)
endif()

if(SKBUILD)
  install(TARGETS tfsparse_delegate LIBRARY DESTINATION tfsparse RUNTIME DESTINATION tfsparse
          ARCHIVE EXCLUDE_FROM_ALL)
  # `tfsparse bench --android` builds the runner from these.
  install(DIRECTORY ./ DESTINATION tfsparse/sources FILES_MATCHING REGEX "\\.(cc|h|cmake|txt|map|in)$")
  install(DIRECTORY ../models/ DESTINATION tfsparse/models FILES_MATCHING PATTERN "*.toml")
else()
  include(frontends/c/install.cmake)
endif()

if(TFSPARSE_FIT_COSTS)
  add_subdirectory(../benchmarks/costs fit EXCLUDE_FROM_ALL)
endif()
if(TFSPARSE_TESTS)
  add_executable(engine_test ../tests/delegate/native/engine_test.cc)
  target_link_libraries(engine_test PRIVATE engine)
endif()
