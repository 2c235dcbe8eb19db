# A whole .tflite file in the engine, for the front ends that have no interpreter.
add_library(standalone STATIC network.cc reader.cc)
target_link_libraries(standalone PUBLIC translation)
