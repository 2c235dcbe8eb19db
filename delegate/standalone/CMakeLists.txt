# A whole .tflite file in the engine, for the front ends that have no interpreter.
add_library(standalone STATIC network.cc reader.cc)
target_link_libraries(standalone PUBLIC translation)

if(TFSPARSE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz.cc)
  target_link_libraries(fuzz PRIVATE standalone)
endif()
