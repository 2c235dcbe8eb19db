// One thin vector type over the compiler's vector extensions.
//
// Each kernel is compiled once per instruction set with TFSPARSE_TARGET naming its namespace, so that the
// linker never merges code built for different CPUs. For the same reason kernels call no inline function
// from the standard library. `float` acts as a vector of one lane where a kernel needs that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(TFSPARSE_AVX512) || defined(TFSPARSE_AVX2)
#include <immintrin.h>
#elif defined(TFSPARSE_NEON)
#include <arm_neon.h>
#elif defined(__SSE__)
#include <xmmintrin.h>
#endif

#define TFSPARSE_INLINE inline __attribute__((always_inline))
#define TFSPARSE_LAMBDA __attribute__((always_inline))
#define TFSPARSE_UNROLL _Pragma("GCC unroll 32")

namespace tfsparse::TFSPARSE_TARGET {

#if defined(TFSPARSE_AVX512)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(TFSPARSE_AVX2)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#elif defined(__wasm_simd128__)
constexpr int kLanes = 4, kRegisters = 15;  // What V8 has to give on x86.
#elif defined(__wasm__)
constexpr int kLanes = 4, kRegisters = 6;  // A vector takes four; a few spills pay.
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

// Whether spreading a float from memory across a vector takes nothing but a load.
#if defined(TFSPARSE_AVX512) || defined(TFSPARSE_AVX2) || defined(__wasm__)
constexpr bool kLoadsBroadcast = true;
#else
constexpr bool kLoadsBroadcast = false;
#endif

// V8 makes all of a loop's loads before any of its arithmetic, so each takes a register.
#ifdef __wasm__
constexpr bool kLoadsComeFirst = true;
#else
constexpr bool kLoadsComeFirst = false;
#endif

// Whether cores of this kind may run in order, and so meet cache misses one at a time.
#if defined(__aarch64__) || defined(__arm__)
constexpr bool kMayRunInOrder = true;
#else
constexpr bool kMayRunInOrder = false;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using IVec = int32_t __attribute__((vector_size(4 * kLanes)));
using UVec = uint32_t __attribute__((vector_size(4 * kLanes)));
using Lanes = std::make_integer_sequence<int, kLanes>;

// Calls body(i) for i in [0, N), with i usable as a constant.
template <int I>
struct Constant {
  TFSPARSE_INLINE constexpr operator int() const { return I; }
};

template <class Body, int... I>
TFSPARSE_INLINE void unrolled(Body& body, std::integer_sequence<int, I...>) {
  (body(Constant<I>{}), ...);
}

template <int N, class Body>
TFSPARSE_INLINE void unrolled(Body body) {
  unrolled(body, std::make_integer_sequence<int, N>{});
}

// Memory. No access needs alignment.

template <class V = Vec, class T>
TFSPARSE_INLINE V load(const T* from) {
  typedef V Unaligned __attribute__((aligned(4)));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class V>
TFSPARSE_INLINE void store(float* to, V value) {
  typedef V Unaligned __attribute__((aligned(4)));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// For a loaded vector that is used several times. GCC would repeat the load inside each instruction.
template <class V>
TFSPARSE_INLINE V in_register(V value) {
#if defined(TFSPARSE_AVX512) || defined(TFSPARSE_AVX2)
  asm("" : "+v"(value));
#endif
  return value;
}
TFSPARSE_INLINE Vec load_once(const float* from) { return in_register(load(from)); }

// N adjacent vectors, and then `from` moves on by `step` floats. NEON does that in one instruction.
// Not for memory that the calling function has written.
#if defined(TFSPARSE_NEON)
constexpr int kMostLoadedAtOnce = 4;
#else
constexpr int kMostLoadedAtOnce = 1;
#endif

template <int N, class V>
TFSPARSE_INLINE void load_and_step(const float*& from, V* to, ptrdiff_t step) {
#if defined(TFSPARSE_NEON) && !defined(__clang__)  // GCC would load them one by one.
  if constexpr (N > 1) {
    std::conditional_t<N == 2, float32x4x2_t, std::conditional_t<N == 3, float32x4x3_t, float32x4x4_t>> all;
    const ptrdiff_t bytes = step * sizeof(float);
    if constexpr (N == 2) asm("ld1 {%S0.4s - %T0.4s}, [%1], %2" : "=w"(all), "+r"(from) : "r"(bytes));
    if constexpr (N == 3) asm("ld1 {%S0.4s - %U0.4s}, [%1], %2" : "=w"(all), "+r"(from) : "r"(bytes));
    if constexpr (N == 4) asm("ld1 {%S0.4s - %V0.4s}, [%1], %2" : "=w"(all), "+r"(from) : "r"(bytes));
    TFSPARSE_UNROLL
    for (int i = 0; i < N; ++i) to[i] = all.val[i];
    return;
  }
#endif
  TFSPARSE_UNROLL
  for (int i = 0; i < N; ++i) to[i] = load<V>(from + i * kLanes);
  from += step;
}

// Hides where an integer or an address came from. Loads near that address are then a register plus a
// constant.
template <class T>
TFSPARSE_INLINE T pinned(T value) {
  if constexpr (sizeof value <= sizeof(void*)) asm volatile("" : "+r"(value));
  return value;
}

// The first min(count, kLanes) lanes; the rest are zero and their memory is not touched.
TFSPARSE_INLINE Vec load_up_to(const float* from, ptrdiff_t count) {
  if (count >= kLanes) return load(from);
#if defined(TFSPARSE_AVX512)
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#else
  float lanes[kLanes] = {};
  TFSPARSE_UNROLL
  for (int i = 0; i < kLanes - 1; ++i)
    if (i < count) lanes[i] = from[i];
  return load(lanes);
#endif
}

TFSPARSE_INLINE void store_up_to(float* to, Vec value, ptrdiff_t count) {
  if (count >= kLanes) return store(to, value);
#if defined(TFSPARSE_AVX512)
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
#else
  TFSPARSE_UNROLL
  for (int i = 0; i < kLanes - 1; ++i)
    if (i < count) to[i] = value[i];
#endif
}

// Arithmetic. `larger` and `smaller` pass on a NaN in their second operand.

template <class V = Vec>
TFSPARSE_INLINE V splat(float value) {
  return value - V{};
}

// A vector of which only the first lane matters.
TFSPARSE_INLINE Vec load_first(const float* from) { return kLoadsBroadcast ? splat(*from) : load(from); }

TFSPARSE_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
#if defined(TFSPARSE_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(TFSPARSE_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(TFSPARSE_NEON)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

TFSPARSE_INLINE float mul_add(float a, float b, float c) {
#ifdef __FP_FAST_FMAF
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

template <class V>
TFSPARSE_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
TFSPARSE_INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

#if defined(TFSPARSE_AVX512)
TFSPARSE_INLINE Vec larger(Vec a, Vec b) { return _mm512_maskz_max_ps(0xffff, a, b); }
TFSPARSE_INLINE Vec smaller(Vec a, Vec b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(TFSPARSE_AVX2)
TFSPARSE_INLINE Vec larger(Vec a, Vec b) { return _mm256_max_ps(a, b); }
TFSPARSE_INLINE Vec smaller(Vec a, Vec b) { return _mm256_min_ps(a, b); }
#elif defined(TFSPARSE_NEON)
TFSPARSE_INLINE Vec larger(Vec a, Vec b) { return vmaxq_f32(a, b); }
TFSPARSE_INLINE Vec smaller(Vec a, Vec b) { return vminq_f32(a, b); }
#elif defined(__SSE__)
TFSPARSE_INLINE Vec larger(Vec a, Vec b) { return _mm_max_ps(a, b); }
TFSPARSE_INLINE Vec smaller(Vec a, Vec b) { return _mm_min_ps(a, b); }
#elif defined(__wasm__) && !defined(__wasm_simd128__)
// V8 chooses between floats with a branch, which activations make unpredictable.
TFSPARSE_INLINE Vec blend(IVec first, Vec a, Vec b) {
  const IVec mask{pinned(first[0]), pinned(first[1]), pinned(first[2]), pinned(first[3])};
  return (Vec)((IVec)b ^ (((IVec)a ^ (IVec)b) & mask));
}
TFSPARSE_INLINE Vec larger(Vec a, Vec b) { return blend(a > b, a, b); }
TFSPARSE_INLINE Vec smaller(Vec a, Vec b) { return blend(a < b, a, b); }
#endif

// 2^x, given a function that returns 2^f for f in [-0.5, 0.5]. It saturates at the ends of float's range.
template <class Near>
TFSPARSE_INLINE Vec exp2_from(Vec x, Near near) {
#if defined(TFSPARSE_AVX512)
  const Vec fraction = _mm512_maskz_reduce_ps(0xffff, x, 0);
  return _mm512_maskz_scalef_ps(0xffff, near(fraction), x - fraction);
#else
  x = smaller(splat(128), larger(splat(-127), x));
  const Vec magic = splat(0x1.8000fep23f);  // Adding it leaves round(x) + 127 in the low bits.
  const Vec shifted = x + magic;
  return near(x - (shifted - magic)) * (Vec)((UVec)shifted << 23);
#endif
}

// Masks.

#if defined(TFSPARSE_AVX512)
constexpr bool kMasksAreFree = true;
using Mask = __mmask16;
TFSPARSE_INLINE Mask within(IVec x, int limit) {
  return _mm512_cmplt_epu32_mask((__m512i)x, _mm512_set1_epi32(limit));
}
// GCC would go through an integer register.
TFSPARSE_INLINE Mask fetch(const Mask& stored) {
  Mask mask;
  asm("kmovw %1, %0" : "=k"(mask) : "m"(stored));
  return mask;
}
TFSPARSE_INLINE Vec keep(Mask mask, Vec x) { return _mm512_maskz_mov_ps(mask, x); }
TFSPARSE_INLINE Vec select(Mask mask, Vec yes, Vec no) { return _mm512_mask_mov_ps(no, mask, yes); }
TFSPARSE_INLINE Vec add_where(Mask mask, Vec sum, Vec x) { return _mm512_mask_add_ps(sum, mask, sum, x); }
#else
constexpr bool kMasksAreFree = false;
using Mask = IVec;
// The lanes with 0 <= x < limit.
TFSPARSE_INLINE Mask within(IVec x, int limit) { return (UVec)x < static_cast<uint32_t>(limit); }
TFSPARSE_INLINE Mask fetch(const Mask& stored) { return stored; }
TFSPARSE_INLINE Vec keep(Mask mask, Vec x) { return (Vec)((IVec)x & mask); }
TFSPARSE_INLINE Vec select(Mask mask, Vec yes, Vec no) {
  return (Vec)(((IVec)yes & mask) | ((IVec)no & ~mask));
}
TFSPARSE_INLINE Vec add_where(Mask mask, Vec sum, Vec x) { return sum + keep(mask, x); }
#endif

// Moves between lanes.

template <int... I>
TFSPARSE_INLINE IVec lane_numbers(std::integer_sequence<int, I...>) {
  return IVec{I...};
}
TFSPARSE_INLINE IVec iota() { return lane_numbers(Lanes{}); }

// Lane i of the result is lane Pick::at(i) of a followed by b.
template <class Pick, int... I>
TFSPARSE_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
  constexpr IVec picks{Pick::at(I)...};
  return __builtin_shuffle(a, b, picks);
#endif
}

template <int First, int Step>
struct Every {
  static constexpr int at(int i) { return (First + Step * i) % (2 * kLanes); }
};

template <int Half>
struct Zip {
  static constexpr int at(int i) { return Half * kLanes / 2 + i / 2 + i % 2 * kLanes; }
};

// The vector that starts N lanes into a followed by b.
template <int N>
TFSPARSE_INLINE Vec slide(Vec a, Vec b) {
#if defined(TFSPARSE_AVX512)
  return (Vec)_mm512_maskz_alignr_epi32(0xffff, (__m512i)b, (__m512i)a, N);
#elif defined(TFSPARSE_AVX2)
  const __m256i middle = (__m256i)_mm256_permute2f128_ps(a, b, 0x21);
  if constexpr (N < 4)
    return (Vec)_mm256_alignr_epi8(middle, (__m256i)a, 4 * N);
  else
    return (Vec)_mm256_alignr_epi8((__m256i)b, middle, 4 * (N - 4));
#else
  return shuffle<Every<N, 1>>(a, b, Lanes{});
#endif
}

// The even (0) or odd (1) lanes of a followed by b.
template <int Parity>
TFSPARSE_INLINE Vec unzip(Vec a, Vec b) {
#if defined(TFSPARSE_AVX2)
  return (Vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, Parity ? 0xdd : 0x88), 0xd8);
#else
  return shuffle<Every<Parity, 2>>(a, b, Lanes{});
#endif
}

// Two vectors' worth of floats, dealt out in turn. As for `load_and_step`, `from` then moves past them.
TFSPARSE_INLINE void load_pairs_and_step(const float*& from, Vec& even, Vec& odd) {
#if defined(TFSPARSE_NEON) && !defined(__clang__)
  float32x4x2_t both;
  asm("ld2 {%S0.4s - %T0.4s}, [%1], 32" : "=w"(both), "+r"(from));
  even = both.val[0], odd = both.val[1];
#else
  const Vec a = load_once(from), b = load_once(from + kLanes);
  even = unzip<0>(a, b), odd = unzip<1>(a, b);
  from += 2 * kLanes;
#endif
}

// The low (0) or high (1) halves of a and b, interleaved.
template <int Half>
TFSPARSE_INLINE Vec zip(Vec a, Vec b) {
  return shuffle<Zip<Half>>(a, b, Lanes{});
}

// Completes a colour that was picked from the first two vectors of RGB with its lanes in the third.
template <int Colour>
struct FromThird {
  static constexpr int at(int i) { return Colour + 3 * i < 2 * kLanes ? i : Colour + 3 * i - kLanes; }
};

struct Colours {
  Vec of[3];
};

// A vector's worth of interleaved RGB pixels.
TFSPARSE_INLINE Colours load_colours(const float* from) {
#if defined(TFSPARSE_NEON)
  const float32x4x3_t rgb = vld3q_f32(from);
  return {{rgb.val[0], rgb.val[1], rgb.val[2]}};
#else
  const Vec a = load_once(from), b = load_once(from + kLanes), c = load_once(from + 2 * kLanes);
  return {{shuffle<FromThird<0>>(shuffle<Every<0, 3>>(a, b, Lanes{}), c, Lanes{}),
           shuffle<FromThird<1>>(shuffle<Every<1, 3>>(a, b, Lanes{}), c, Lanes{}),
           shuffle<FromThird<2>>(shuffle<Every<2, 3>>(a, b, Lanes{}), c, Lanes{})}};
#endif
}

// Lane i of the result is lane index[i] of x.
TFSPARSE_INLINE Vec lookup(Vec x, IVec index) {
#if defined(TFSPARSE_AVX512)
  return _mm512_maskz_permutexvar_ps(0xffff, (__m512i)index, x);
#elif defined(TFSPARSE_AVX2)
  return _mm256_permutevar8x32_ps(x, (__m256i)index);
#elif defined(TFSPARSE_NEON)
  return (Vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(index * 0x04040404 + 0x03020100));
#else
  return Vec{x[index[0]], x[index[1]], x[index[2]], x[index[3]]};
#endif
}

template <int... I>
TFSPARSE_INLINE Vec gather(const float* from, IVec index, std::integer_sequence<int, I...>) {
  return Vec{from[index[I]]...};
}
TFSPARSE_INLINE Vec gather(const float* from, IVec index) { return gather(from, index, Lanes{}); }

// Four floats, repeated to fill a vector; `mul_add_lane` then spreads one of them. That trades three loads
// for four shuffles, which NEON folds into its multiply-adds.
TFSPARSE_INLINE Vec load_quad(const float* from) {
#if defined(TFSPARSE_AVX512)
  return _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from));
#elif defined(TFSPARSE_AVX2)
  return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(from));
#else
  return load(from);
#endif
}

template <int Lane>
struct QuadLane {
  static constexpr int at(int i) { return i / 4 * 4 + Lane; }
};

// a * (one float of the quad) + c
template <int Lane>
TFSPARSE_INLINE Vec mul_add_lane(Vec a, Vec quad, Vec c) {
#if defined(TFSPARSE_NEON) && !defined(__clang__)  // GCC would spread the lane into a register first.
  asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(c) : "w"(a), "w"(quad), "n"(Lane));
  return c;
#else
  return mul_add(a, shuffle<QuadLane<Lane>>(quad, quad, Lanes{}), c);
#endif
}

template <int Distance>
struct Swap {
  static constexpr int at(int i) { return i ^ Distance; }
};

// Combines all the lanes of x.
template <int Distance = kLanes / 2, class Combine>
TFSPARSE_INLINE float reduce(Vec x, Combine combine) {
  if constexpr (Distance == 0)
    return x[0];
  else
    return reduce<Distance / 2>(combine(x, shuffle<Swap<Distance>>(x, x, Lanes{})), combine);
}

TFSPARSE_INLINE float sum(Vec x) {
  return reduce(x, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a + b; });
}

}  // namespace tfsparse::TFSPARSE_TARGET
