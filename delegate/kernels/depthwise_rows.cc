// Depthwise convolution down strips of columns. Each input row is loaded and split into taps once, and
// feeds every output row that it belongs to.
#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {
namespace {

template <int K, int S>
void convolve(const WindowParams& params, const Work& work) {
  constexpr int kOpen = (K + S - 1) / S;  // Output rows in progress.
  const int in_width = params.x.in, width = params.x.out;
  const unsigned in_height = params.y.in;
  const int top = work.begin / width * S - params.y.before;
  const Clamp<> clamp(params.activation);

  for (int channel = work.channel_begin; channel < work.channel_end; ++channel) {
    const float* const weights = params.weights + channel * (K * K + 1);
    float* const out = plane(work.out, channel);
    const Vec bias = splat(weights[0]);
    Vec w[K * K];
    TFSPARSE_UNROLL
    for (int i = 0; i < K * K; ++i) w[i] = splat(weights[1 + i]);

    for (int x = last_strip(width); x >= 0; x -= kLanes) {
      const int left = x * S - params.x.before;
      Mask inside[K];
      TFSPARSE_UNROLL
      for (int k = 0; k < K; ++k) inside[k] = within(iota() * S + (left + k), in_width);

      int y = top;
      const float* in = plane(work.in[0], channel) + ptrdiff_t{y} * in_width + left;
      Vec sum[kOpen];  // sum[j] began j output rows before the newest.
      TFSPARSE_UNROLL
      for (int j = 0; j < kOpen; ++j) sum[j] = bias;

      // Takes in the next input row, which is filter row `phase` of the newest of `open` outputs.
      const auto take_row = [&](int phase, int open) TFSPARSE_LAMBDA {
        if (static_cast<unsigned>(y) < in_height) {
          Vec tap[K];
          TFSPARSE_UNROLL
          for (int k = 0; k < K; ++k) {
            if (S == 1)
              tap[k] = load(in + k);
            else if (k < 2)
              tap[k] = k == 0 ? unzip<0>(load(in), load(in + kLanes)) : unzip<1>(load(in), load(in + kLanes));
            else
              tap[k] = slide<1>(tap[k - 2], splat(in[2 * kLanes + k - 2]));
            const Vec seen = keep(inside[k], tap[k]);
            TFSPARSE_UNROLL
            for (int j = 0; j < kOpen; ++j)
              if (j < open && j * S + phase < K) sum[j] = mul_add(seen, w[(j * S + phase) * K + k], sum[j]);
          }
        }
        ++y;
        in += in_width;
      };
      const auto open_next = [&]() TFSPARSE_LAMBDA {
        TFSPARSE_UNROLL
        for (int j = kOpen - 1; j > 0; --j) sum[j] = sum[j - 1];
        sum[0] = bias;
      };

      // K - 1 is a multiple of S, so an output's last row is always the first row of a new one.
      take_row(0, 1);
      TFSPARSE_UNROLL
      for (int open = 1; open < kOpen - 1; ++open) {
        if (S == 2) take_row(1, open);
        open_next();
        take_row(0, open + 1);
      }
      for (ptrdiff_t pixel = work.begin + x, end = work.end; pixel < end; pixel += width) {
        if (S == 2) take_row(1, kOpen);
        open_next();
        take_row(0, kOpen);
        store_up_to(out + pixel, clamp(sum[kOpen - 1]), end - pixel);
      }
    }
    finish(params.activation, out + work.begin, work.end - work.begin);
  }
}

}  // namespace

void depthwise_rows(const WindowParams& params, const Work& work) {
  if (params.x.size == 3)
    (params.x.stride == 1 ? convolve<3, 1> : convolve<3, 2>)(params, work);
  else
    (params.x.stride == 1 ? convolve<5, 1> : convolve<5, 2>)(params, work);
}

}  // namespace tfsparse::TFSPARSE_TARGET
