#include "engine/steps.h"

#include "engine/ops.h"
#include "engine/slab_memory.h"

namespace tfsparse {
namespace {

class Builder {
 public:
  Builder(const Program& program, const Machine& machine)
      : program_(program),
        machine_(machine),
        partition_(partition(program, machine)),
        segment_of_(program.ops.size()) {
    for (size_t index = 0; index < partition_.segments.size(); ++index) {
      const Segment& segment = partition_.segments[index];
      std::fill(segment_of_.begin() + segment.first, segment_of_.begin() + segment.last + 1, index);
      for (const Swap& swap : swaps_after(segment, program, partition_)) swaps_.push_back(swap);
    }
  }

  Steps run() && {
    place_shared();
    steps_.phases.assign(partition_.segments.size(), Phase(machine_.threads));
    for (int slab = 0; slab < machine_.threads; ++slab) add_slab(slab);
    steps_.arena_sizes.push_back(shared_size_);
    for (Phase& phase : steps_.phases)
      while (phase.back().empty()) phase.pop_back();
    bind_kernels();
    return std::move(steps_);
  }

 private:
  const Segment& segment_with(int op) const { return partition_.segments[segment_of_[op]]; }

  // Flat buffers, then the mailboxes of swaps. Those are never reused, so their lines keep one writer.
  void place_shared() {
    // Slabs keep in step only at the ends of segments.
    const auto earliest = [&](int op) {
      return segment_with(op).split == Split::kNone ? op : segment_with(op).first;
    };
    const auto latest = [&](int op) {
      return segment_with(op).split == Split::kNone ? op : segment_with(op).last;
    };
    const std::vector<size_t> margin_of = margins(program_);
    flat_offsets_.assign(program_.buffers.size(), -1);
    ArenaPlan plan;
    for (int op = 0; op < static_cast<int>(program_.ops.size()); ++op) {
      const int index = program_.ops[op].output.buffer;
      const Buffer& buffer = program_.buffers[index];
      if (buffer.storage != Buffer::kFlat || flat_offsets_[index] >= 0) continue;
      const size_t margin = margin_of[index];
      flat_offsets_[index] = margin + plan.place(buffer.pixels + 2 * margin, earliest(op),
                                                 latest(std::max(op, buffer.last_reader)));
    }
    shared_size_ = plan.size();
    for (const Swap& swap : swaps_) {
      const ptrdiff_t stride = swap.box.pixels.size();
      const ptrdiff_t origin = shared_size_ - swap.box.channels.begin * stride - swap.box.pixels.begin;
      mailboxes_.push_back({Place::kArena, machine_.threads, origin, stride});
      shared_size_ += round_up<size_t>(swap.box.channels.size() * stride, 16 * kLineFloats);
    }
  }

  std::vector<BandedStage> stages_of(const Slab& slab) const {
    std::vector<BandedStage> stages;
    for (const Segment& segment : partition_.segments) {
      for (const Stage& stage : schedule(program_, segment, slab, machine_)) {
        stages.push_back({stage, {}});
        for (int band = 0; band < stage.bands; ++band)
          stages.back().bands.push_back(band_pixels(program_, stage, slab, band, machine_));
      }
    }
    return stages;
  }

  Place place_of(const Ref& ref, int slab, const Home& home, int first_pixel) const {
    const Buffer& buffer = program_.buffers[ref.buffer];
    switch (buffer.storage) {
      case Buffer::kPlanes:
        return {Place::kArena, slab, home.offset - first_pixel + first_pixel % machine_.kernels->lanes,
                home.stride};
      case Buffer::kFlat:
        return {Place::kArena, machine_.threads, flat_offsets_[ref.buffer] + ref.offset, ref.stride};
      case Buffer::kInput:
        return {Place::kInput, buffer.index, ref.offset, ref.stride};
      case Buffer::kOutput:
        return {Place::kOutput, buffer.index, ref.offset, ref.stride};
      case Buffer::kConstant:
        break;
    }
    return {Place::kConstant, buffer.index, ref.offset, ref.stride};
  }

  void add_slab(int slab) {
    const std::vector<BandedStage> stages = stages_of(partition_.slabs[slab]);
    const SlabMemory memory = plan_memory(program_, slab, stages, swaps_, partition_, machine_);
    steps_.arena_sizes.push_back(memory.size);

    const auto add_swaps = [&](bool receiving) {
      for (size_t i = 0; i < swaps_.size(); ++i) {
        const auto& [op, from, to, box] = swaps_[i];
        if ((receiving ? to : from) != slab) continue;
        const Ref& ref = program_.ops[op].output;
        std::vector places{
            place_of(ref, slab, memory.homes[ref.buffer], memory.homes[ref.buffer].pixels.begin),
            mailboxes_[i]};
        if (receiving) std::swap(places[0], places[1]);
        steps_.phases[segment_of_[op] + receiving][slab].push_back(
            {op, static_cast<int>(program_.ops.size()), box, 0, places});
      }
    };

    add_swaps(true);
    for (const auto& [stage, bands] : stages) {
      for (const std::vector<Range>& band : bands) {
        for (int i = stage.first; i <= stage.last; ++i) {
          const int part = segment_with(i).split == Split::kChannels ? slab : 0;
          Step step{i, i, {band[i - stage.first], partition_.slabs[slab].computed[i].channels}, part, {}};
          if (step.box.empty()) continue;
          const auto add_place = [&, first = stage.first](const Ref& ref) {
            const Home& home = memory.homes[ref.buffer];
            const Range held = home.band_maker < 0 ? home.pixels : band[home.band_maker - first];
            step.places.push_back(place_of(ref, slab, home, held.begin));
          };
          for (const Ref& input : program_.ops[i].inputs) add_place(input);
          add_place(program_.ops[i].output);
          steps_.phases[segment_of_[i]][slab].push_back(std::move(step));
          if (slab == 0)
            dbg_[i] = " [g" + text(segment_of_[i]) + "NPC"[int(segment_with(i).split)] + " s" +
                      text(stage.first) + " b" + text(stage.bands) + "] ";
        }
      }
    }
    add_swaps(false);
  }

  // Weights are packed for the widest band that they will meet.
  void bind_kernels() {
    std::vector<int> widest(program_.ops.size() + 1);
    for (const Phase& phase : steps_.phases)
      for (const std::vector<Step>& job : phase)
        for (const Step& step : job)
          widest[step.kernel] = std::max(
              widest[step.kernel], step.box.pixels.size() + step.box.pixels.begin % machine_.kernels->lanes);
    for (int op = 0; op < static_cast<int>(program_.ops.size()); ++op) {
      steps_.kernels.push_back(program_.ops[op].bind(
          widest[op], segment_with(op).split == Split::kChannels ? machine_.threads : 1));
      if (const Op& o = program_.ops[op]; getenv("K_V"))
        steps_.kernels.back().kernel += dbg_[op] + text(o.channels) + "x" + text(o.pixels) + " est " +
                                        text(int(o.cycles(o.pixels) / 4400));
    }
    steps_.kernels.push_back(stack_op({INT32_MAX}, {}, machine_).bind(0, 0));
  }

  std::string dbg_[4000];
  const Program& program_;
  const Machine& machine_;
  const Partition partition_;
  std::vector<size_t> segment_of_;  // By operation.
  std::vector<Swap> swaps_;
  std::vector<Place> mailboxes_;         // By swap.
  std::vector<ptrdiff_t> flat_offsets_;  // By buffer.
  size_t shared_size_ = 0;
  Steps steps_;
};

}  // namespace

Steps make_steps(const Program& program, const Machine& machine) { return Builder(program, machine).run(); }

}  // namespace tfsparse
