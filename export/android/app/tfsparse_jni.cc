// Gives SparseDelegate.java the two functions of TFLite's external-delegate interface.
#include <jni.h>

#include <cstddef>

extern "C" {

void* tflite_plugin_create_delegate(const char* const* keys, const char* const* values, size_t count,
                                    void (*report_error)(const char*));
void tflite_plugin_destroy_delegate(void* delegate);

JNIEXPORT jlong JNICALL Java_tfsparse_SparseDelegate_create(JNIEnv*, jclass) {
  return reinterpret_cast<jlong>(tflite_plugin_create_delegate(nullptr, nullptr, 0, nullptr));
}

JNIEXPORT void JNICALL Java_tfsparse_SparseDelegate_destroy(JNIEnv*, jclass, jlong handle) {
  tflite_plugin_destroy_delegate(reinterpret_cast<void*>(handle));
}
}
