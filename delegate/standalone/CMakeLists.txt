# A whole .tflite file in the engine, for the front ends that have no interpreter.
add_library(standalone STATIC network.cc reader.cc)
target_link_libraries(standalone PUBLIC translation)

# What guards the stock kernels from a bad file, for Python.
add_library(guards STATIC check.cc crash.cc)
target_link_libraries(guards PUBLIC standalone)
