// A sparse matrix times planes: the 1x1 convolution. Dense weights are the case with every column present.
#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {
namespace {

// One run of the weights on one tile of T vectors, R rows of B channels at a time.
template <class V, int B, int R, int T>
void tile(const SpmmParams& params, const SparseRun& run, const Work& work, int pixel) {
  constexpr int L = sizeof(V) / sizeof(float);
  const ptrdiff_t in_stride = work.in[0].stride, out_stride = work.out.stride;
  const float* const in = plane(work.in[0], run.first_column) + pixel;
  float* const out = work.out.data + pixel;
  const float* const bias = params.bias;
  const uint32_t* head = run.heads;
  const uint16_t* column = run.columns;
  const float* value = run.values;
  const bool first = run.first, last = run.last, residual = params.residual;
  const bool curved = last && params.activation.curve != Curve::kNone;

  for (int group = run.groups; group > 0; --group, head += 1 + R) {
    V sum[R * B][T];
    const auto each_channel = [&](auto body) TFSPARSE_LAMBDA {
      TFSPARSE_UNROLL
      for (int i = 0; i < R * B; ++i) body(sum[i], head[1 + i / B] + i % B);
    };

    if (first) {
      each_channel([&](V* s, size_t channel) TFSPARSE_LAMBDA {
        TFSPARSE_UNROLL
        for (int t = 0; t < T; ++t) s[t] = splat<V>(bias[channel]);
      });
    } else {
      each_channel([&](V* s, size_t channel) TFSPARSE_LAMBDA {
        TFSPARSE_UNROLL
        for (int t = 0; t < T; ++t) s[t] = load<V>(out + channel * out_stride + t * L);
      });
    }

    for (const uint16_t* const end = column + size_t{head[0]} * R; column != end;
         column += R, value += R * B) {
      TFSPARSE_UNROLL
      for (int r = 0; r < R; ++r) {
        const float* const x = in + column[r] * in_stride;
        TFSPARSE_UNROLL
        for (int t = 0; t < T; ++t) {
          const V pixels = load<V>(x + t * L);
          TFSPARSE_UNROLL
          for (int i = r * B; i < r * B + B; ++i) sum[i][t] = mul_add(pixels, splat<V>(value[i]), sum[i][t]);
        }
      }
    }

    if (last) {
      if (residual) {
        each_channel([&](V* s, size_t channel) TFSPARSE_LAMBDA {
          TFSPARSE_UNROLL
          for (int t = 0; t < T; ++t) s[t] += load<V>(plane(work.in[1], channel) + pixel + t * L);
        });
      }
      const Clamp<V> clamp(params.activation);
      each_channel([&](V* s, size_t) TFSPARSE_LAMBDA {
        TFSPARSE_UNROLL
        for (int t = 0; t < T; ++t) s[t] = clamp(s[t]);
      });
    }
    each_channel([&](V* s, size_t channel) TFSPARSE_LAMBDA {
      TFSPARSE_UNROLL
      for (int t = 0; t < T; ++t) store(out + channel * out_stride + t * L, s[t]);
    });

    if (L > 1 && curved) {
      for (int r = 0; r < R && (r == 0 || head[1 + r] != head[r]);
           ++r)  // A short group repeats its last row.
        for (int b = 0; b < B; ++b)
          apply_curve(params.activation.curve, out + (head[1 + r] + b) * out_stride, T * L);
    }
  }
}

using Tile = void (*)(const SpmmParams&, const SparseRun&, const Work&, int);

template <int B, int R, int... T>
Tile tile_of(int vectors, std::integer_sequence<int, T...>) {
  static constexpr Tile kTiles[] = {tile<Vec, B, R, T + 1>...};
  return kTiles[vectors - 1];
}

template <int B, int R>
void multiply(const SpmmParams& params, const Work& work) {
  if constexpr (B * R < kMaxGroupChannels) {
    if (params.rows > R) return multiply<B, 2 * R>(params, work);
  }
  const SparseRun* const runs = params.run + work.part * params.runs;
  if constexpr (B * R == kMaxGroupChannels) {
    if (params.vectors == 0) {
      for (int i = 0; i < params.runs; ++i) tile<float, B, R, 1>(params, runs[i], work, 0);
      return finish(params.activation, work.out.data + work.channel_begin,
                    work.channel_end - work.channel_begin);
    }
  }
  int pixel = round_down(work.begin);
  int vectors = (round_up(work.end) - pixel) / kLanes;
  for (int tiles = (vectors + params.vectors - 1) / params.vectors; tiles > 0; --tiles) {
    const int width = (vectors + tiles - 1) / tiles;
    const Tile kernel =
        tile_of<B, R>(width, std::make_integer_sequence<int, widest_tile(kRegisters, B, R)>{});
    for (int i = 0; i < params.runs; ++i) kernel(params, runs[i], work, pixel);
    pixel += width * kLanes;
    vectors -= width;
  }
}

}  // namespace

void spmm(const SpmmParams& params, const Work& work) {
  (params.block == 4 ? multiply<4, 1> : params.block == 2 ? multiply<2, 1> : multiply<1, 1>)(params, work);
}

}  // namespace tfsparse::TFSPARSE_TARGET
