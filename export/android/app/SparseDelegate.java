package tfsparse;

import org.tensorflow.lite.Delegate;

/** The tfsparse delegate, for Interpreter.Options.addDelegate. Close it after the interpreter. */
public final class SparseDelegate implements Delegate, AutoCloseable {
  static {
    System.loadLibrary("tfsparse_jni");
  }

  private long handle = create();

  public SparseDelegate() {
    if (handle == 0) throw new IllegalStateException("cannot create the tfsparse delegate");
  }

  @Override
  public long getNativeHandle() {
    return handle;
  }

  @Override
  public void close() {
    destroy(handle);
    handle = 0;
  }

  private static native long create();

  private static native void destroy(long handle);
}
