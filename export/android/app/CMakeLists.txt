# For an app's externalNativeBuild. Not built here: the project's own checks have no NDK.
cmake_minimum_required(VERSION 3.18)
project(tfsparse_jni LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)  # The kernels are of no use unoptimised, even in a debug app.
add_subdirectory(../../../delegate delegate)

add_library(tfsparse_jni SHARED tfsparse_jni.cc)
target_link_libraries(tfsparse_jni PRIVATE tfsparse_delegate)
