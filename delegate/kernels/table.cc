#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {
namespace {

double multiply_adds(int rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5f;
  const Vec factor = splat(opaque);
  Vec chain[kChains];
  for (Vec& x : chain) x = splat(opaque);
  for (int round = 0; round < rounds; ++round) {
    TFSPARSE_UNROLL
    for (int i = 0; i < kChains; ++i) chain[i] = mul_add(chain[i], factor, factor);
  }
  TFSPARSE_UNROLL
  for (int i = 0; i < kChains; ++i) opaque = sum(chain[i]);
  return static_cast<double>(rounds) * kChains * kLanes;
}

}  // namespace

#define TFSPARSE_QUOTE(text) #text
#define TFSPARSE_NAME(target) TFSPARSE_QUOTE(target)

constexpr Kernels table() {
  Kernels k{};
  static_cast<Target&>(k) = kTarget;
  k.name = TFSPARSE_NAME(TFSPARSE_TARGET);
  k.spmm = spmm;
  k.live_spmm = live_spmm;
  k.depthwise_flat = depthwise_flat;
  k.binary = binary;
  k.activate = activate;
  k.to_planes = to_planes;
  k.from_planes = from_planes;
  k.depthwise_rows = depthwise_rows;
  k.depthwise_any = depthwise_any;
  k.max_pool = max_pool;
  k.average_pool = average_pool;
  k.unfold = unfold;
  k.resize = resize;
  k.depth_to_space = depth_to_space;
  k.matvec = matvec;
  k.sum_stripes = sum_stripes;
  k.softmax = softmax;
  k.tally = tally;
  k.attend = attend;
  k.multiply_adds = multiply_adds;
  return k;
}

extern const Kernels kKernels = table();

}  // namespace tfsparse::TFSPARSE_TARGET
