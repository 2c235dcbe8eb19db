#include "engine/slab_memory.h"

namespace tfsparse {
namespace {

// An odd number of cache lines, so that the same pixels of successive channels fall into different sets.
ptrdiff_t plane_stride(int pixels) { return (divide_up<uint64_t>(pixels, kLineFloats) | 1) * kLineFloats; }

// Time is counted in operations. A buffer that a stage of several bands touches lives for all of it.
struct Lifetime {
  int begin = INT32_MAX, end = -1;
  int predecessor = -1, successor = -1;  // The buffer that this one is written over, and the reverse.
  void cover(int first, int last) { begin = std::min(begin, first), end = std::max(end, last); }
};

}  // namespace

std::vector<size_t> margins(const Program& program) {
  constexpr size_t kAlways = 3 * kLineFloats;
  std::vector<size_t> margins(program.buffers.size(), kAlways);
  for (const Op& op : program.ops)
    for (const Ref& input : op.inputs)
      margins[input.buffer] =
          std::max(margins[input.buffer], kAlways + round_up<size_t>(op.margin, kLineFloats));
  return margins;
}

SlabMemory plan_memory(const Program& program, int slab, const std::vector<Stage>& stages,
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
  std::vector<Block> blocks;
  for (const Stage& stage : stages) {
    for (int i = stage.first; i <= stage.last; ++i) {
      const Op& op = program.ops[i];
      Home& home = homes[op.output.buffer];
      int most = 0, carried = 0;
      for (const std::vector<Band>& band : stage.bands) {
        most = std::max(most, aligned(band[i - stage.first].held).size());
        carried = std::max(carried, band[i - stage.first].carried().size());
      }
      if (carried)
        blocks.push_back({uint64_t(carried) * program.buffers[op.output.buffer].channels, stage.first,
                          stage.last, &home.carry_offset});
      if (i < stage.last)
        home = {0, 0, {0, most}, 0, i};
      else
        home.pixels = hull(home.pixels, aligned(partition.slabs[slab].computed[i].pixels));

      const auto use = [&](int buffer) {
        homes[buffer].band_maker < 0 ? lives[buffer].cover(stage.first, stage.last)
                                     : lives[buffer].cover(i, i);
      };
      use(op.output.buffer);
      for (const Ref& input : op.inputs) use(input.buffer);

      const int in = op.inputs[0].buffer;
      const bool alike = stage.bands.size() == 1 || (home.band_maker >= 0 && homes[in].band_maker >= 0);
      if (most <= op.overwrite_limit && alike && program.is_planar(in) &&
          program.is_planar(op.output.buffer) && program.buffers[in].last_reader == i &&
          lives[in].predecessor < 0 && !homes[in].pixels.empty() && most > 0) {
        lives[in].successor = op.output.buffer;
        lives[op.output.buffer].predecessor = in;
      }
    }
  }

  const std::vector<size_t> margin_of = margins(program);
  std::vector<ptrdiff_t> starts(homes.size());
  for (int buffer = 0; buffer < static_cast<int>(homes.size()); ++buffer) {
    if (!program.is_planar(buffer) || homes[buffer].pixels.empty() || lives[buffer].predecessor >= 0)
      continue;
    const bool shared = lives[buffer].successor >= 0;
    const int last = shared ? lives[buffer].successor : buffer;
    const size_t margin = std::max(margin_of[buffer], margin_of[last]);
    const ptrdiff_t stride = plane_stride(std::max(homes[buffer].pixels.size(), homes[last].pixels.size()));
    blocks.push_back({uint64_t(program.buffers[buffer].channels + shared) * stride + 2 * margin,
                      lives[buffer].begin, std::max(lives[buffer].end, lives[last].end), &starts[buffer]});
    homes[last].offset = margin;
    homes[buffer].offset = margin + shared * stride;
    homes[buffer].stride = homes[last].stride = stride;
  }
  const uint64_t size = place(std::move(blocks));
  for (size_t buffer = 0; buffer < homes.size(); ++buffer)
    homes[buffer].offset += starts[lives[buffer].predecessor >= 0 ? lives[buffer].predecessor : buffer];
  return {std::move(homes), size};
}

}  // namespace tfsparse
