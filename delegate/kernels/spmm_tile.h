// The inner loops of the sparse matrix product: one panel of the weights on one tile of the pixels.
#pragma once

#include "kernels/spmm_readers.h"

namespace tfsparse::TFSPARSE_TARGET {

// Where a tile's data lies.
struct TileViews {
  View in;       // The panel's first column, at the tile's first pixel.
  View partial;  // The sums that wait between panels.
  int pixel;
};

void curve_group(const Epilogue& epilogue, const uint16_t* rows, int count, int block, View out, int pixels);

// A tile is T vectors wide, and takes a group of R rows of B channels at a time, in the arithmetic A.
// Dense floating-point weights serve a gate: only the panel's live columns count. Dense quantized weights
// read a tile that has already been interleaved.
//
// With kShortEnd, only the first section of the last vector matters, as on a plane of 7x7 floats. The block's
// channels then take one section each of a single sum, which saves all but one of their multiply-adds.
template <class A, int B, int R, int T, bool kDense = false, bool kShortEnd = false>
void tile(const SpmmParams& params, const Panel& panel, const TileViews& views, const Work& work) {
  using V = typename A::Value;
  using Sum = typename A::Sum;
  constexpr int L = sizeof(V) / sizeof(Element), K = A::kTerms, kIterationWeights = R * B * K;
  const bool first = panel.first, last = panel.last;
  const bool residual = !kQuantized && params.residual, clamps = params.epilogue.clamps;
  const bool rescales = kQuantized && params.epilogue.rescales;
  const bool curved = !kQuantized && L > 1 && params.epilogue.activation.curve != Curve::kNone;

  const std::byte* const in = views.in.data;
  const View out{work.out.data + views.pixel * sizeof(Element), work.out.stride};
  const auto* const channels = static_cast<const typename A::Channel*>(params.channels);
  const auto* values = static_cast<const typename A::Weight*>(panel.values);

  std::conditional_t<kQuantized, OffsetReader<R, kDense>, IndexReader<R>> reader(panel, views.in.stride);

  for (int groups = panel.groups; groups > 0; --groups) {
    const auto rows = reader.rows();
    Sum sum[R * B][T];
    const auto each_channel = [&](auto body) TFSPARSE_LAMBDA {
      const auto again = rows.again();
      unrolled<R>([&](auto r) TFSPARSE_LAMBDA {
        constexpr int kRow = r * B;
        const size_t channel = again[r];
        unrolled<B>([&](auto b) TFSPARSE_LAMBDA { body(kRow + b, channel + b); });
      });
    };
    // A sum is stored a register at a time, or the compiler would keep all of them in memory.
    const auto each_partial = [&](auto body) TFSPARSE_LAMBDA {
      each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
        std::byte* const at = pinned(views.partial.plane<std::byte>(channel));
        unrolled<T * K>([&](auto j) TFSPARSE_LAMBDA {
          if constexpr (K == 1)
            body(sum[i][j], at + j * sizeof(V));
          else
            body(sum[i][j / K].of[j % K], at + j * sizeof(V));
        });
      });
    };

    if (first) {
      each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
        unrolled<T>([&](auto t) TFSPARSE_LAMBDA { sum[i][t] = A::start(channels[channel]); });
      });
    } else {
      each_partial([](auto& s, std::byte* at) TFSPARSE_LAMBDA { s = load<std::decay_t<decltype(s)>>(at); });
    }

    [[maybe_unused]] V end_sum;
    if constexpr (kShortEnd) {
      static_assert(B == kSections && R == 1 && K == 1 && T > 1);
      end_sum = sum[0][T - 1];
      unrolled<B - 1>([&](auto b) TFSPARSE_LAMBDA {
        end_sum = (V)with_section<b + 1>((IVec)end_sum, section_of<0>((IVec)sum[b + 1][T - 1]));
      });
    }

    const auto iterate = [&](const typename A::Weight* some_values, auto offsets_of) TFSPARSE_LAMBDA {
      if constexpr (R * B >= 4) prefetch_ahead(some_values);
      if constexpr (kTarget.holds_inputs(B, R) && T > 2) {
        size_t offsets[K];
        offsets_of(Constant<0>{}, offsets);
        V x[T][K];
        for_each_loaded<T, V>(pinned(reinterpret_cast<const Element*>(in + offsets[0])),
                              [&](int t, V loaded) TFSPARSE_LAMBDA { x[t][0] = in_register(loaded); });
        return unrolled<B>([&](auto b) TFSPARSE_LAMBDA {
          const typename A::template Weights<B, 1> weight(some_values + b);
          unrolled<T>([&](auto t)
                          TFSPARSE_LAMBDA { weight.template multiply_add<0, kDense>(sum[b][t], x[t]); });
        });
      }
      const typename A::template Weights<B, R * B> weights(some_values);
      unrolled<R>([&](auto r) TFSPARSE_LAMBDA {
        constexpr int kRow = r * B;
        size_t offsets[K];
        offsets_of(r, offsets);
        const Element* columns[K];
        unrolled<K>([&](auto k) TFSPARSE_LAMBDA {
          columns[k] = reinterpret_cast<const Element*>(in + offsets[k]);
          if (K == 1 || (T > 1 && kIsa.loaded_at_once > 1)) columns[k] = pinned(columns[k]);
        });
        if constexpr (kShortEnd)
          end_sum = mul_add(load_quad(columns[0] + (T - 1) * L), lookup(load_quad(some_values), iota() >> 2),
                            end_sum);
        for_each_loaded_of<T - kShortEnd, V>(columns, [&](int t, V(&x)[K]) TFSPARSE_LAMBDA {
          if (B * K > 1) unrolled<K>([&](auto k) TFSPARSE_LAMBDA { x[k] = in_register(x[k]); });
          unrolled<B>([&](auto b) TFSPARSE_LAMBDA {
            weights.template multiply_add<kRow + b, kDense>(sum[kRow + b][t], x);
          });
        });
      });
    };
    if constexpr (kDense && !kQuantized) {
      const size_t stride = pinned(views.in.stride);
      IndexReader<1> live(panel.live, 0);
      for (int iterations = panel.live_count; iterations > 0; --iterations) {
        const size_t index = live.next();
        iterate(values + index * kIterationWeights,
                [&](int, size_t (&to)[K]) TFSPARSE_LAMBDA { to[0] = index * stride; });
      }
      values += ptrdiff_t{panel.columns} * kIterationWeights;
      reader = {panel.indices + (panel.groups - groups + 1) * ptrdiff_t{2 + panel.columns} * R, stride};
    } else {
      for (const auto* const end = values + reader.iterations() * kIterationWeights; values != end;
           values += kIterationWeights)
        iterate(values, [&](auto r, size_t (&to)[K]) TFSPARSE_LAMBDA { reader.offsets(r, to); });
    }

    if constexpr (kShortEnd)
      unrolled<B>([&](auto b)
                      TFSPARSE_LAMBDA { sum[b][T - 1] = (V)repeat_section(section_of<b>((IVec)end_sum)); });

    if (!last) {
      each_partial([](auto s, std::byte* at) TFSPARSE_LAMBDA { store(at, s); });
      continue;
    }
    if (__builtin_expect(rescales, 0)) {
      each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
        unrolled<T>([&](auto t)
                        TFSPARSE_LAMBDA { A::rescale(sum[i][t], channels[channel], params.epilogue); });
      });
    }
    V result[R * B][T];
    each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
      unrolled<T>([&](auto t) TFSPARSE_LAMBDA { result[i][t] = A::finish(sum[i][t], channels[channel]); });
    });
    if (residual) {
      each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
        for_each_loaded<T, V>(pinned(plane(work.in[1], channel) + views.pixel),
                              [&](int t, V x) TFSPARSE_LAMBDA { result[i][t] += x; });
      });
    }
    if (clamps) {
      const Clamp<V> clamp(params.epilogue);
      unrolled<R * B * T>([&](auto j)
                              TFSPARSE_LAMBDA { result[j / T][j % T] = clamp(result[j / T][j % T]); });
    }
    each_channel([&](int i, size_t channel) TFSPARSE_LAMBDA {
      Element* const to = T > 1 ? pinned(plane(out, channel)) : plane(out, channel);
      unrolled<T>([&](auto t) TFSPARSE_LAMBDA { store(to + t * L, result[i][t]); });
    });
    if (__builtin_expect(curved, 0)) {
      uint16_t first_channels[R];
      for (int r = 0; r < R; ++r) first_channels[r] = static_cast<uint16_t>(rows[r]);
      curve_group(params.epilogue, first_channels, R, B, out, T * L);
    }
  }
}

}  // namespace tfsparse::TFSPARSE_TARGET
