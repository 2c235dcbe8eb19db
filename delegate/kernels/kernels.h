// What the engine knows of the kernels: their arguments, and a table of them for each instruction set and
// arithmetic. An arithmetic is a way of storing and multiplying activations: float32, float16 or 8-bit.
//
// Activations are planar: each channel is height * width adjacent pixels, with no padding between rows.
// A kernel computes a range of pixels of a range of channels, and is of one of these kinds:
//  - A vector kernel rounds its range outwards to whole vectors. The extra lanes may hold anything.
//  - A row kernel is given whole rows, and writes nothing outside them.
//  - An exact kernel touches no memory outside its range, so it can work on the caller's tensors.
// The first two may read, and then ignore, memory near what they need; the engine leaves a margin for that.
// An output's value never depends on the range that it was computed in, so results are the same for
// every split into bands and threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/element.h"
#include "kernels/taps.h"

namespace tfsparse {

struct View {
  std::byte* data;   // Where pixel 0 of channel 0 would be. A band holds only some of the pixels.
  ptrdiff_t stride;  // Bytes from one channel to the next.

  template <class T>
  __attribute__((always_inline)) T* plane(ptrdiff_t channel = 0) const {
    return reinterpret_cast<T*>(data + channel * stride);
  }
};

// One call of a kernel.
struct Work {
  const View* in;
  View out;
  int begin, end;                  // Pixels of the output.
  int channel_begin, channel_end;  // Channels of the output.
  int part;                        // Which of the operation's channel ranges that is.
  int slab;                        // Which thread's work it is.
  bool first_band;                 // Whether this is the thread's first call for this operation and image.
  std::byte* scratch = nullptr;    // The thread's own memory, which nothing keeps between steps.
};

enum class Curve {
  kNone,
  kHardSwish,
  kSigmoid,
  kSwish,
  kTanh,
  kGelu,
  kGeluByTanh,  // The usual approximation of GELU.
  kElu,
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kSquare,
  kAbs,
  kNegate,
};

// A clamp, then a curve.
struct Activation {
  float low = -__builtin_inff(), high = __builtin_inff();
  Curve curve = Curve::kNone;
};

// How a kernel turns a result into a stored element. With 8-bit elements the result is quantized first, the
// clamp's bounds are stored values, and there is never a curve: the kernel `translate` applies those.
struct Epilogue {
  Activation activation{};
  Quantization quantization{};
  bool clamps = false;    // Whether the bounds are narrower than the range of the type.
  bool rescales = false;  // Whether a quantized convolution takes the long way: see ChannelScale.
};

// Turns the 32-bit sum of one output channel of a quantized convolution into the output. There are two ways.
//
// The short way is one multiplication, and serves if the engine can prove that nothing overflows. With
// `fixed_point`, the sum starts from the bias and the output's zero point, and is multiplied by `fixed` /
// 2^31. Otherwise it starts from the bits of a float near 2^23. Adding integers to those keeps them a valid
// float, so the result is sum * `real` + `offset` with no conversion.
//
// The long way first multiplies the sum, which starts from the bias, by `long_multiplier` in floats. It
// leaves the result in the form that the short way expects, which then only has to pass it on.
struct ChannelScale {
  int32_t start;
  union {
    float real;
    int32_t fixed;
  } multiplier;
  float offset, long_multiplier;
};

// A sliding window along one axis.
struct Axis {
  int size = 1, stride = 1, dilation = 1;
  int before = 0;       // Padding.
  int in = 0, out = 0;  // Lengths.
};

// The weights of a range of output channels for a range of input channels. engine/lower/sparse_layout.h
// defines panels, groups and iterations.
struct Panel {
  int first_column, columns, groups;
  bool first, last;  // Whether it starts the sums, and whether it finishes them.
  // A list of entries, each of Target::terms numbers for each row of a group. A group has an entry with its
  // rows' first channels, then one that starts with its number of iterations, and then one for each iteration
  // with the columns to read, counted from first_column.
  const uint16_t* indices;
  const void* values;  // By iteration, row, channel of the block, and term.
  // What the quantized kernels read instead. Each group has its rows' first channels and its number of
  // iterations. Unless the weights are dense, each iteration then has the columns' distances in bytes from
  // the first column.
  const uint32_t* offsets = nullptr;
  // For `live_spmm`: the columns that a gate leaves, counted from first_column.
  const uint16_t* live = nullptr;
  int live_count = 0;
};
constexpr int kPanelPadding = 64;  // The kernel reads this many numbers past the last index and value.
constexpr int kMaxOutputChannels = UINT16_MAX;

// How a convolution with a window finds its inputs (im2col). Column tap * channels + c of its matrix is a
// plane of the input, shifted. The input is as wide as the output: see engine/lower/ops_conv.cc.
struct Shifts {
  struct Tap {
    int first_channel, y, x;
    // For pixels 0 to width, and a tile more: an element of all ones if the tap's column is inside the image.
    const void* inside;
  };
  const Tap* taps;
  int channels, width, in_pixels;
  int padding;  // The value outside the image: the input's zero point.
  // One row of taps may see what the row above it sees, a whole number of vectors further on. With one panel
  // per row, all rows can then share one unfolded tile. These are the number of rows, which is otherwise 0,
  // and that distance in pixels.
  int shared_rows, row_step;
};

// The usual first layer, 3x3 at stride 2, which floating-point kernels read straight from interleaved RGB.
struct Stem {
  Axis y, x;
};

constexpr int kMaxTileVectors = 14;
constexpr int kMaxUnfoldedBytes = 48 << 10;  // For all the columns of a panel, which are built on the stack.
constexpr int kMaxGroupChannels = 8;         // The most that block * rows can be.
constexpr int kDenseBlock = 4;

struct SpmmParams {
  int block;             // Output channels that share their columns.
  int rows;              // Blocks in a group, which are computed together.
  int vectors;           // The widest tile; 0 for float32 planes of one pixel.
  int panels;            // Per part.
  bool residual;         // Whether the second input is added before the activation. Never with 8 bits.
  const Shifts* shifts;  // Both are null for a 1x1 convolution.
  const Stem* stem;
  const Panel* panel;
  const void* channels;  // For each output channel its bias, or with 8 bits its ChannelScale.
  Epilogue epilogue;
  bool dense;  // Whether every block has every column. Blocks are then of Target::dense_block.
  // Between panels the sums wait in Work::scratch, which has this many bytes for each output channel.
  ptrdiff_t partial_stride;
  const TapTable* taps = nullptr;  // Takes the place of `shifts` on interleaved images.
};

// A depthwise convolution or a pool on interleaved images.
struct TapParams {
  TapTable table;
  const void* weights;   // By iteration, channel and term. An iteration takes Target::terms taps.
  const void* channels;  // As in SpmmParams.
  float outside;         // The stored value that `largest_tap` sees outside the image.
  float scale;  // If this is not 0, `mean_of_taps` multiplies by it instead of dividing by the count.
  Quantization input;
  Epilogue epilogue;
};

struct WindowParams {
  Axis y, x;
  int multiplier;  // Output channels per input channel.
  // For each output channel the bias and then the taps: floats for `depthwise_any`, and otherwise elements.
  const void* weights;
  Quantization input;
  Epilogue epilogue;
};

// The floating-point depthwise kernels build masks for so many vectors or strips, which then serve every
// channel. On no more than that, they finish each channel before they start the next.
constexpr int kDepthwiseVectors = 512, kDepthwiseStrips = 32;

// A quantized depthwise convolution. Each row of the filter is cut into chunks of taps that lie within four
// adjacent pixels, so that one dot product does a chunk. See kernels/quantized/depthwise.cc.
constexpr int kMaxChunks = 32;  // Of all rows together.
struct DepthwiseDotParams {
  Axis y, x;
  int chunks;               // Per row.
  int chunk_x[kMaxChunks];  // The first pixel of each, counted from the filter's first tap.
  bool paired;              // Whether no chunk uses its fourth pixel, so that one load can serve two outputs.
  const ChannelScale* scales;
  // A set of weights has four bytes for each chunk of each row, and is padded to a multiple of 16 bytes.
  // Each channel has one. A weight of more than 8 bits is the sum of several: if `more` is not null, channel
  // c also has the sets from more[c] up to more[c + 1].
  const int8_t* weights;
  const int32_t* more;
  int padding;
  Epilogue epilogue;
};

struct MatVecParams {
  int columns;
  const void* weights;
  int weight_offset;     // What is added to each 8-bit weight.
  const void* channels;  // As in SpmmParams. With 8 bits, they are for the long way.
  Epilogue epilogue;
};

// The last two are only for arithmetic on sizes, and have no kernel.
enum class BinaryOp { kAdd, kSub, kMul, kDiv, kPrelu, kMax, kMin, kSquaredDifference, kFloorDiv, kFloorMod };

struct BinaryParams {
  BinaryOp op;
  bool uniform[2];  // Whether the operand has one value for all of a channel's pixels.
  bool shared[2];   // Whether it has one channel, which serves for all.
  Quantization input[2];
  Epilogue epilogue;
};

// Any function of one byte.
struct ByteTable {
  uint8_t entries[256];  // By the bits of the input.
  bool flips_sign;       // Whether all it does is flip the top bit, as between int8 and uint8.
};

// For each output position along an axis: two input positions, and the weight of the second.
struct Samples {
  const int32_t* low;
  const int32_t* high;
  const float* weight;
};

struct ResizeParams {
  int in_width, out_width;
  bool nearest;
  Samples y, x;  // x is padded to whole vectors.
  Epilogue epilogue;
};

struct DepthToSpaceParams {
  int block_height, block_width, in_width, channels;
};

// Output pixel i is `scale` times the sum of the `stripe` input pixels from i * stripe on. With 8 bits there
// is one stripe, and the result must be its mean.
struct SumParams {
  int pixels, stripe;
  float scale;
  Quantization input;
  Epilogue epilogue;
};

enum class Reduction { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };

// Each output pixel combines that pixel of `count` planes. kArgMax and kArgMin give the first such plane's
// number, as an integer of `index_type`.
struct ReduceParams {
  Reduction op;
  int count;
  ElementType index_type;
  Quantization input;
  Epilogue epilogue;
};
constexpr int kReducedVectors = 4;  // The kernel reads so many vectors of floats' worth of pixels at a time.

struct SoftmaxParams {
  int length;
  float beta;
  Quantization input;
  Epilogue epilogue;
};

struct ConvertParams {
  Quantization input;
  Epilogue epilogue;
};

// The statistics of the attention over a layer's channels.
struct Spread {
  double mean, variance;
  float least;
};

// The list of kernels, as X(name, type of its parameters). A table has those of its arithmetic, and nulls.

// clang-format off
#define TFSPARSE_COMMON_KERNELS(X)                                                                    \
  /* Vector kernels. The transposes take the channel count, and are exact on the interleaved side. */ \
  X(spmm, SpmmParams)                                                                                 \
  X(binary, BinaryParams)                                                                             \
  X(to_planes, int)                                                                                   \
  X(from_planes, int)                                                                                 \
  X(depthwise_taps, TapParams)                                                                        \
  X(largest_tap, TapParams)                                                                           \
  X(mean_of_taps, TapParams)                                                                          \
  /* Row kernels. Output channel (tap, c) of `unfold` is input channel c as that tap sees it. */      \
  X(depthwise_any, WindowParams)                                                                      \
  X(max_pool, WindowParams)                                                                           \
  X(average_pool, WindowParams)                                                                       \
  X(unfold, WindowParams)                                                                             \
  X(resize, ResizeParams)                                                                             \
  X(depth_to_space, DepthToSpaceParams)                                                               \
  X(sum_stripes, SumParams)                                                                           \
  /* It is exact on the side of its output, which is one plane. */                                    \
  X(reduce_planes, ReduceParams)                                                                      \
  /* These have one output for each channel of their work, or for softmax one row. */                 \
  X(matvec, MatVecParams)                                                                             \
  X(softmax, SoftmaxParams)                                                                           \
  /* Exact kernels, between float32 and the arithmetic's elements. */                                 \
  X(from_float, ConvertParams)                                                                        \
  X(to_float, ConvertParams)

#define TFSPARSE_FLOATING_KERNELS(X)                                                                  \
  X(activate, Epilogue)           /* A vector kernel. */                                              \
  X(depthwise_flat, WindowParams) /* A vector kernel: 3x3 or 5x5, stride 1, as wide as its input. */  \
  X(depthwise_rows, WindowParams) /* A row kernel: 3x3 or 5x5, stride 1 or 2, at most half padded. */

#define TFSPARSE_QUANTIZED_KERNELS(X)                                                                 \
  X(translate, ByteTable)                   /* An exact kernel. */                                    \
  X(depthwise_dot_flat, DepthwiseDotParams) /* A vector kernel: stride 1, as wide as its input. */    \
  X(depthwise_dot_rows, DepthwiseDotParams) /* A row kernel: stride 1 or 2 across. */

// Only float32 has these. `live_spmm` reads no input outside its panels' live columns. `tally` is given the
// pixels in a stripe, and sums the magnitudes in each whole stripe of its work. Its output has a row for each
// stripe, with room for whole vectors of channels.
#define TFSPARSE_GATE_KERNELS(X) \
  X(live_spmm, SpmmParams)       \
  X(tally, int)
// clang-format on

template <class Params>
using Kernel = void (*)(const Params&, const Work&);

// What the engine must know of an instruction set and an arithmetic to lay weights out for them.
struct Target {
  ElementType type;  // Of activations. For 8 bits it is whichever of int8 and uint8 the dot product takes.
  int lanes;         // Pixels in a vector.
  int terms;         // Columns that one multiply-add takes: 1, or 4 with 8 bits.
  int registers, loaded_at_once;
  bool loads_come_first, fixed_point, fuses;  // As in simd/base.h.

  // With 16 registers, a block of four has room for twelve sums only if its inputs wait in registers, and its
  // weights come one at a time. Eight sums would barely cover the latency of the multiply-adds.
  constexpr bool holds_inputs(int block, int rows) const {
    return terms == 1 && registers == 16 && fuses && !loads_come_first && block == 4 && rows == 1;
  }

  // How many vectors wide an SpMM tile may be for its sums to stay in registers. It may be 0.
  constexpr int widest_tile(int block, int rows) const {
    if (terms > 1) {
      // A vector of pixels has four of sums, and interleaving four planes takes some registers more.
      // Arm loads two vectors of each plane at once.
      const int spare = registers <= 16 ? 7 : loaded_at_once > 1 ? 16 : 12;
      return (registers > 11 ? registers - spare : 4) / (4 * block * rows);
    }
    if (holds_inputs(block, rows)) return (registers - 1) / (block + 1);
    if (loads_come_first) return (registers - block * rows - (block > 1)) / ((block + 1) * rows);
    const int weights = loaded_at_once > 1 ? (block * rows + 3) / 4 : block + (block == 1 && rows >= 4);
    const int fits = (registers - weights - loaded_at_once) / (block * rows);
    const int useful = rows == 1 ? kMaxTileVectors : 2 * kMaxTileVectors / (block * rows);
    return fits < useful ? fits : useful;
  }

  // The output channels in a block of dense weights.
  constexpr int dense_block() const {
    return terms == 1 || widest_tile(4, 1) > 0 ? kDenseBlock : widest_tile(2, 1) > 0 ? 2 : 1;
  }

  // How many vectors wide the strips of `depthwise_rows` may be, for a filter of this size.
  constexpr int widest_strip(int size) const { return size == 3 ? loaded_at_once : 1; }
};

struct Kernels : Target {
#define TFSPARSE_MEMBER(name, Params) Kernel<Params> name;
  TFSPARSE_COMMON_KERNELS(TFSPARSE_MEMBER)
  TFSPARSE_FLOATING_KERNELS(TFSPARSE_MEMBER)
  TFSPARSE_QUANTIZED_KERNELS(TFSPARSE_MEMBER)
  TFSPARSE_GATE_KERNELS(TFSPARSE_MEMBER)
#undef TFSPARSE_MEMBER

  // Only float32 has these too. The first adds up the rows that `tally` wrote; `attention` has room for a
  // vector more than the channels. The second measures the peak rate, and returns how many multiply-adds ran.
  Spread (*attend)(View sums, int stripes, int channels, float* attention);
  double (*multiply_adds)(int rounds);
};

}  // namespace tfsparse
