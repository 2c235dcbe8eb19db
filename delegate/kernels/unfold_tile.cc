// The inputs of one SpMM tile of a convolution with a window: a row of vectors for each column of the run.
#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {

View unfold_shifts(const Shifts& shifts, const SparseRun& run, View in, int pixel, int vectors, float* tile) {
  const int32_t* const x = shifts.column_of + pixel % shifts.width;
  const ptrdiff_t stride = vectors * kLanes;
  float* to = tile;
  for (int column = run.first_column, end = column + run.columns; column < end;) {
    const Shifts::Tap& tap = shifts.taps[column / shifts.channels];
    const int channel = column % shifts.channels, count = smaller(shifts.channels - channel, end - column);
    const int above = pixel + tap.y * shifts.width;
    for (int i = 0; i < stride; i += kLanes) {
      const Mask inside =
          within(load<IVec>(x + i) + tap.x, shifts.width) & within(iota() + (above + i), shifts.in_pixels);
      const float* const from = plane(in, tap.first_channel + channel) + above + tap.x + i;
      _Pragma("GCC unroll 4") for (ptrdiff_t c = 0; c < count; ++c)
          store(to + c * stride + i, keep(inside, load(from + c * in.stride)));
    }
    to += count * stride;
    column += count;
  }
  return {tile, stride};
}

View unfold_stem(const Stem& stem, const SparseRun& run, const float* image, int pixel, int vectors,
                 float* tile) {
  constexpr int kSpan = 6 * kLanes + 3;  // The floats of one input row behind a vector of outputs.
  static_assert(27 * (kMaxTileFloats + kLanes) <= kMaxUnfoldedFloats);
  const Axis h = stem.x, v = stem.y;
  const ptrdiff_t stride = (vectors + 1) * kLanes, size = ptrdiff_t{3} * h.in * v.in;
  int y = pixel / h.out, x = pixel % h.out;
  // Vectors restart with each row; the surplus lanes of one are overwritten by the next.
  for (int done = 0; done < vectors * kLanes && y < v.out;) {
    const int left = 2 * x - h.before;
    Mask inside[3];
    TFSPARSE_UNROLL
    for (int kx = 0; kx < 3; ++kx) inside[kx] = within(iota() * 2 + (left + kx), h.in);
    for (int ky = 0, row = 2 * y - v.before; ky < 3; ++ky, ++row) {
      float* const to = tile + 9 * ky * stride + done;
      if (row < 0 || row >= v.in) {
        for (int tap = 0; tap < 9; ++tap) store(to + tap * stride, Vec{});
        continue;
      }
      const ptrdiff_t start = 3 * (ptrdiff_t{row} * h.in + left);
      const float* from = image + start;
      float copy[kSpan];  // The image is not ours, so its ends have no margins.
      if (__builtin_expect(start < 0 || start + kSpan > size, 0)) {
        for (int i = 0; i < kSpan; ++i) copy[i] = start + i >= 0 && start + i < size ? from[i] : 0;
        from = copy;
      }
      const Colours low = load_colours(from), high = load_colours(from + 3 * kLanes);
      TFSPARSE_UNROLL
      for (int c = 0; c < 3; ++c) {
        const Vec even = unzip<0>(low.of[c], high.of[c]);
        store(to + c * stride, keep(inside[0], even));
        store(to + (3 + c) * stride, keep(inside[1], unzip<1>(low.of[c], high.of[c])));
        store(to + (6 + c) * stride, keep(inside[2], slide<1>(even, splat(from[6 * kLanes + c]))));
      }
    }
    const int count = smaller(kLanes, h.out - x);
    done += count;
    x += count;
    if (x == h.out) x = 0, ++y;
  }
  return {tile + run.first_column * stride, stride};
}

}  // namespace tfsparse::TFSPARSE_TARGET
