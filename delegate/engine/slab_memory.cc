#include "engine/slab_memory.h"

namespace tfsparse {
namespace {

// An odd number of cache lines, so that the same pixels of successive channels fall into different sets.
ptrdiff_t plane_stride(int pixels) { return (divide_up<size_t>(pixels, kLineFloats) | 1) * kLineFloats; }

// Time is counted in operations. A buffer that a stage of several bands touches lives for all of it.
struct Lifetime {
  int begin = INT32_MAX, end = -1;
  int successor = -1;  // A buffer that is written over this one.
  bool inherited = false;
  void cover(int first, int last) { begin = std::min(begin, first), end = std::max(end, last); }
};

}  // namespace

std::vector<size_t> margins(const Program& program) {
  constexpr size_t kAlways = 3 * kLineFloats;
  std::vector<size_t> margins(program.buffers.size(), kAlways);
  for (const Op& op : program.ops)
    for (const Ref& input : op.inputs)
      margins[input.buffer] = std::max(margins[input.buffer], kAlways + round_up(op.margin, kLineFloats));
  return margins;
}

SlabMemory plan_memory(const Program& program, int slab, const std::vector<BandedStage>& stages,
                       const std::vector<Swap>& swaps, const Partition& partition, const Machine& machine) {
  std::vector<Home> homes(program.buffers.size());
  std::vector<Lifetime> lives(program.buffers.size());
  const auto aligned = [&](Range pixels) {
    return pixels.empty() ? Range{} : Range{pixels.begin - pixels.begin % machine.kernels->lanes, pixels.end};
  };

  for (const Swap& swap : swaps) {
    if (swap.from != slab && swap.to != slab) continue;
    const int buffer = program.ops[swap.op].output.buffer;
    homes[buffer].pixels = hull(homes[buffer].pixels, aligned(swap.box.pixels));
    for (const Segment& segment : partition.segments)
      if (segment.first <= swap.op && swap.op <= segment.last)
        lives[buffer].cover(segment.last, segment.last + 1);
  }
  for (const auto& [stage, bands] : stages) {
    for (int i = stage.first; i <= stage.last; ++i) {
      const Op& op = program.ops[i];
      Home& home = homes[op.output.buffer];
      int most = 0;
      for (const std::vector<Range>& band : bands)
        most = std::max(most, aligned(band[i - stage.first]).size());
      if (i < stage.last)
        home = {0, 0, {0, most}, i};
      else
        home.pixels = hull(home.pixels, aligned(partition.slabs[slab].computed[i].pixels));

      const auto use = [&, &stage = stage](int buffer) {
        homes[buffer].band_maker < 0 ? lives[buffer].cover(stage.first, stage.last)
                                     : lives[buffer].cover(i, i);
      };
      use(op.output.buffer);
      for (const Ref& input : op.inputs) use(input.buffer);

      const int in = op.inputs[0].buffer;
      const bool alike = bands.size() == 1 || (home.band_maker >= 0 && homes[in].band_maker >= 0);
      if (most <= op.overwrite_limit && alike && program.is_planar(in) &&
          program.is_planar(op.output.buffer) && program.buffers[in].last_reader == i &&
          !lives[in].inherited && !homes[in].pixels.empty() && most > 0) {
        lives[in].successor = op.output.buffer;
        lives[op.output.buffer].inherited = true;
      }
    }
  }

  std::vector<int> order;
  for (size_t buffer = 0; buffer < homes.size(); ++buffer)
    if (program.is_planar(buffer) && !homes[buffer].pixels.empty() && !lives[buffer].inherited)
      order.push_back(static_cast<int>(buffer));
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return lives[a].begin < lives[b].begin; });

  ArenaPlan plan;
  const std::vector<size_t> margin_of = margins(program);
  for (const int buffer : order) {
    const bool shared = lives[buffer].successor >= 0;
    const int last = shared ? lives[buffer].successor : buffer;
    const size_t margin = std::max(margin_of[buffer], margin_of[last]);
    const ptrdiff_t stride = plane_stride(std::max(homes[buffer].pixels.size(), homes[last].pixels.size()));
    const size_t floats = (program.buffers[buffer].channels + shared) * stride + 2 * margin;
    homes[last].offset =
        margin + plan.place(floats, lives[buffer].begin, std::max(lives[buffer].end, lives[last].end));
    homes[buffer].offset = homes[last].offset + shared * stride;
    homes[buffer].stride = homes[last].stride = stride;
  }
  return {std::move(homes), plan.size()};
}

}  // namespace tfsparse
