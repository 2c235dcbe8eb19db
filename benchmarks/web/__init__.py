"""The WebAssembly build against @litertjs/core."""
