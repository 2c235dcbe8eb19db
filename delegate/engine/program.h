// The network as kernels see it: operations on buffers, with what the scheduler needs to know of each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/graph.h"
#include "simd/cpu.h"

namespace tfsparse {

// What a program is planned for.
struct Machine {
  const Kernels* kernels;
  Caches caches;
  int threads = 1;
};

struct Buffer {
  enum Storage {
    kPlanes,  // One plane per channel. It may exist only a band at a time.
    kFlat,    // Contiguous, in the model's own order. An image of one pixel is always flat.
    // Flat memory that is not ours and has no margins, so only exact kernels touch it.
    kInput,
    kOutput,
    kConstant,
  } storage;
  int channels, pixels;  // A flat buffer counts as one channel.
  int index = -1;        // Among the inputs, outputs or constants.
};

struct Ref {
  int buffer;
  ptrdiff_t offset = 0, stride = 1;  // Within a flat buffer.
};

struct Range {
  int begin, end;
  int size() const { return end - begin; }
};

// A kernel with its weights packed.
struct Bound {
  std::string kernel;
  std::function<void(const Work&)> run;
};

struct Op {
  int source = -1;
  std::vector<Ref> inputs;
  Ref output{};
  int channels = 1, pixels = 1, width = 1;  // Of its work. With one pixel it is never split into bands.
  bool whole_rows = false;                  // Whether it is a row kernel.
  int channel_unit = 1;               // Threads may split its channels at multiples of this; 0 for never.
  size_t margin = 0;                  // How far outside an input's planes it may read.
  std::function<Range(Range)> needs;  // The input pixels behind output pixels; unset for the same ones.

  double flops = 0;
  size_t weight_bytes = 0;
  bool mixes_channels = false;               // Whether each output channel reads all the input's.
  std::function<double(int pixels)> cycles;  // Estimated, with its data in the L2 cache.
  std::function<Bound(int pixels, int parts)>
      bind;  // Given the most pixels in a band, and its channel ranges.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Op> ops;
  std::vector<std::vector<float>> constants;
};

// Chooses a layout for each tensor and operations for each node. It packs no weights, so it is cheap.
Program lower(const Graph& graph, const Machine& machine);

// Range `part` of `parts` near-equal ones that cover [0, total) and start at multiples of `unit`.
inline Range share(int total, int unit, int part, int parts) {
  const int64_t units = divide_up(total, unit);
  const auto start = [&](int i) {
    return static_cast<int>(std::min<int64_t>(total, divide_up<int64_t>(units * i, parts) * unit));
  };
  return {start(part), start(part + 1)};
}

}  // namespace tfsparse
