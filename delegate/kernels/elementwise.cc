// Activations and arithmetic between tensors.
#include "kernels/target.h"

namespace tfsparse::TFSPARSE_TARGET {
namespace {

template <class Function>
TFSPARSE_INLINE void in_place(float* data, int count, Function f) {
  for (; count >= kLanes; count -= kLanes, data += kLanes) store(data, f(load(data)));
  if (count > 0) store_up_to(data, f(load_up_to(data, count)), count);
}

template <class Function>
TFSPARSE_INLINE void combine(const BinaryParams& params, const Work& work, Function f) {
  const Clamp<> clamp(params.activation);
  const int begin = round_down(work.begin), end = round_up(work.end);
  for (int channel = work.channel_begin; channel < work.channel_end; ++channel) {
    const float* const a = plane(work.in[0], params.shared[0] ? 0 : channel);
    const float* const b = plane(work.in[1], params.shared[1] ? 0 : channel);
    float* const out = plane(work.out, channel);
    if (params.uniform[0]) {
      const Vec value = splat(*a);
      for (int i = begin; i < end; i += kLanes) store(out + i, clamp(f(value, load(b + i))));
    } else if (params.uniform[1]) {
      const Vec value = splat(*b);
      for (int i = begin; i < end; i += kLanes) store(out + i, clamp(f(load(a + i), value)));
    } else {
      for (int i = begin; i < end; i += kLanes) store(out + i, clamp(f(load(a + i), load(b + i))));
    }
    finish(params.activation, out + begin, end - begin);
  }
}

}  // namespace

void apply_curve(Curve curve, float* data, int count) {
  switch (curve) {
    case Curve::kNone:
      return;
    case Curve::kHardSwish:
      return in_place(data, count, [](Vec x) TFSPARSE_LAMBDA {
        return x * smaller(splat(1), larger(Vec{}, mul_add(x, splat(1.f / 6), splat(0.5f))));
      });
    case Curve::kSigmoid:
      return in_place(data, count, [](Vec x) TFSPARSE_LAMBDA { return 1.f / (1.f + exp2(x * -kLog2E)); });
    case Curve::kSwish:
      return in_place(data, count, [](Vec x) TFSPARSE_LAMBDA { return x / (1.f + exp2(x * -kLog2E)); });
  }
}

void activate(const Activation& activation, const Work& work) {
  const View operands[] = {work.in[0], work.in[0]};
  Work twice = work;
  twice.in = operands;
  combine({{}, {}, {}, activation}, twice, [](Vec x, Vec) TFSPARSE_LAMBDA { return x; });
}

void binary(const BinaryParams& params, const Work& work) {
  switch (params.op) {
    case BinaryOp::kAdd:
      return combine(params, work, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a + b; });
    case BinaryOp::kSub:
      return combine(params, work, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a - b; });
    case BinaryOp::kMul:
      return combine(params, work, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a * b; });
    case BinaryOp::kDiv:
      return combine(params, work, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a / b; });
    case BinaryOp::kPrelu:
      return combine(params, work, [](Vec a, Vec b) TFSPARSE_LAMBDA { return a < 0.f ? a * b : a; });
  }
}

}  // namespace tfsparse::TFSPARSE_TARGET
