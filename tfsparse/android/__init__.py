"""Time a model on an Android phone, over adb."""

from tfsparse.android.benchmark import PhoneBenchmark, bench

__all__ = ["PhoneBenchmark", "bench"]
