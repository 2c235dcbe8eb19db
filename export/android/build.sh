#!/bin/sh
# Builds build/android/libtfsparse_delegate.so for 64-bit Arm phones. Needs the NDK and CMake.
# Not built here: the project's own checks have no NDK.
set -eu
cd "$(dirname "$0")/../.."
cmake -S delegate -B build/android \
  -DCMAKE_TOOLCHAIN_FILE="${ANDROID_NDK_HOME:?set it to the folder of the NDK}/build/cmake/android.toolchain.cmake" \
  -DANDROID_ABI=arm64-v8a -DANDROID_PLATFORM=android-24 -DANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES=ON
cmake --build build/android --target tfsparse_delegate --parallel 4
