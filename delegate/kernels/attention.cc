// The statistics of a gate. See engine/gate.h.
#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {
namespace {

TFSPARSE_INLINE Vec magnitude(Vec x) { return (Vec)((IVec)x & INT32_MAX); }

// Lane i of the result is the sum of the lanes of vector i.
template <int N = kLanes>
TFSPARSE_INLINE Vec sum_each(Vec* vectors) {
  if constexpr (N > 1) {
    TFSPARSE_UNROLL
    for (int i = 0; i < N; i += 2)
      vectors[i / 2] = unzip<0>(vectors[i], vectors[i + 1]) + unzip<1>(vectors[i], vectors[i + 1]);
    return sum_each<N / 2>(vectors);
  }
  return vectors[0];
}

}  // namespace

void tally(const int& stripe, const Work& work) {
  constexpr int kTogether = 4;  // Channels, which hide each other's latency.
  const View from = work.in[0];
  const int last = work.channel_end - 1;
  for (int first = work.channel_begin; first <= last; first += kLanes) {
    float* to = plane(work.out, work.begin / stripe) + first;
    for (int begin = work.begin; begin < work.end; begin += stripe, to += work.out.stride) {
      const int pixels = smaller(stripe, work.end - begin), whole = round_down(pixels - 1);
      const Mask tail = within(iota(), pixels - whole);
      Vec totals[kLanes];
      TFSPARSE_UNROLL
      for (int group = 0; group < kLanes; group += kTogether) {
        const float* in[kTogether];
        TFSPARSE_UNROLL
        for (int c = 0; c < kTogether; ++c) {
          in[c] = plane(from, smaller(first + group + c, last)) + begin;
          totals[group + c] = keep(tail, magnitude(load(in[c] + whole)));
        }
        for (ptrdiff_t i = 0; i < whole; i += kLanes) {
          TFSPARSE_UNROLL
          for (int c = 0; c < kTogether; ++c) totals[group + c] += magnitude(load(in[c] + i));
        }
      }
      store(to, sum_each(totals));
    }
  }
}

Spread attend(View sums, int stripes, int channels, float* attention) {
  for (int first = 0; first < channels; first += kLanes) {
    Vec total = magnitude(load_up_to(sums.data + first, channels - first));
    for (int stripe = 1; stripe < stripes; ++stripe) total += load(plane(sums, stripe) + first);
    store(attention + first, total);
  }

  // Measured from the first channel and in doubles, equal values have a variance of exactly 0, and no square
  // overflows. Copies of that channel fill the last vector, and so add nothing.
  using Floats = float __attribute__((vector_size(2 * kLanes)));
  using Doubles = double __attribute__((vector_size(4 * kLanes)));
  const float origin = attention[0];
  store(attention + channels, splat(origin));
  Doubles offsets[2] = {}, squares[2] = {};
  Vec least = splat(__builtin_inff());
  for (int first = 0; first < channels; first += kLanes) {
    least = smaller(least, load(attention + first));
    TFSPARSE_UNROLL
    for (int half = 0; half < 2; ++half) {
      Floats values;
      __builtin_memcpy(&values, attention + first + half * kLanes / 2, sizeof values);
      const Doubles offset = __builtin_convertvector(values, Doubles) - double{origin};
      offsets[half] += offset;
      squares[half] += offset * offset;
    }
  }
  double offset = 0, square = 0;
  for (int lane = 0; lane < kLanes / 2; ++lane) {
    offset += offsets[0][lane] + offsets[1][lane];
    square += squares[0][lane] + squares[1][lane];
  }
  offset /= channels;
  return {origin + offset, square / channels - offset * offset,
          reduce(least, [](Vec a, Vec b) TFSPARSE_LAMBDA { return smaller(a, b); })};
}

}  // namespace tfsparse::TFSPARSE_TARGET
