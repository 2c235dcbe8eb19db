#include "engine/steps.h"

#include <algorithm>

#include "engine/arena.h"

namespace tfsparse {
namespace {

// An odd number of cache lines, so that the same pixels of successive channels fall into different sets.
ptrdiff_t plane_stride(int pixels) { return (divide_up<size_t>(pixels, kLineFloats) | 1) * kLineFloats; }

class Builder {
 public:
  Builder(const Program& program, const Schedule& schedule, const Machine& machine)
      : program_(program), stages_(schedule.stages), machine_(machine), homes_(program.buffers.size()) {
    for (size_t stage = 0; stage < stages_.size(); ++stage)
      for (int op = stages_[stage].first; op <= stages_[stage].last; ++op) {
        for (const Ref& input : program.ops[op].inputs) {
          Home& home = homes_[input.buffer];
          home.last_op = op;
          home.margin = std::max(home.margin, program.ops[op].margin);
        }
        for (const Ref& ref : refs(program.ops[op])) homes_[ref.buffer].last_stage = static_cast<int>(stage);
      }
  }

  Steps run() && {
    for (size_t stage = 0; stage < stages_.size(); ++stage) add_phase(static_cast<int>(stage));
    steps_.arena_size = arena_.size();
    return std::move(steps_);
  }

 private:
  struct Home {
    int last_op = 0, last_stage = 0;
    size_t margin = 0;
    bool placed = false;
    int maker = -1;  // If it exists only a band at a time.
    ptrdiff_t offset = 0, stride = 0;
  };

  static std::vector<Ref> refs(const Op& op) {
    std::vector<Ref> all = op.inputs;
    all.push_back(op.output);
    return all;
  }

  int first_vector(Range pixels) const { return pixels.begin - pixels.begin % machine_.kernels->lanes; }

  void house(int buffer, int pixels, ArenaPlan& plan, int now, int until) {
    Home& home = homes_[buffer];
    if (home.placed || program_.buffers[buffer].storage > Buffer::kFlat) return;
    const size_t margin = round_up(home.margin, kLineFloats) + 3 * kLineFloats;
    home.placed = true;
    home.stride = plane_stride(pixels);
    home.offset =
        margin + plan.place(program_.buffers[buffer].channels * home.stride + 2 * margin, now, until);
  }

  Place place_of(const Ref& ref, const Stage& stage, const std::vector<Range>& band) const {
    const Buffer& buffer = program_.buffers[ref.buffer];
    const Home& home = homes_[ref.buffer];
    switch (buffer.storage) {
      case Buffer::kPlanes:
        if (home.maker < 0) return {Place::kArena, 0, home.offset, home.stride};
        return {Place::kScratch, 0, home.offset - first_vector(band[home.maker - stage.first]), home.stride};
      case Buffer::kFlat:
        return {Place::kArena, 0, home.offset + ref.offset, ref.stride};
      case Buffer::kInput:
        return {Place::kInput, buffer.index, ref.offset, ref.stride};
      case Buffer::kOutput:
        return {Place::kOutput, buffer.index, ref.offset, ref.stride};
      case Buffer::kConstant:
        break;
    }
    return {Place::kConstant, buffer.index, ref.offset, ref.stride};
  }

  void add_phase(int now) {
    const Stage& stage = stages_[now];
    std::vector<std::vector<Range>> bands;
    for (int band = 0; band < stage.bands; ++band)
      bands.push_back(band_ranges(program_, stage, band, machine_));

    ArenaPlan scratch;
    for (int i = stage.first; i <= stage.last; ++i) {
      const Op& op = program_.ops[i];
      int pixels = 0;
      for (const auto& band : bands)
        pixels = std::max(pixels, band[i - stage.first].end - first_vector(band[i - stage.first]));
      steps_.kernels.push_back(op.bind(pixels, stage.parts));
      if (getenv("K_V"))
        steps_.kernels.back().kernel += " [s" + text(now) + " b" + text(stage.bands) + " p" +
                                        text(stage.parts) + "] " + text(op.channels) + "x" + text(op.pixels) +
                                        " est " + text(int(op.cycles(op.pixels) / 4400));
      Home& home = homes_[op.output.buffer];
      if (i < stage.last) {
        home.maker = i;
        house(op.output.buffer, pixels, scratch, i, home.last_op);
      } else {
        house(op.output.buffer, program_.buffers[op.output.buffer].pixels, arena_, now, home.last_stage);
      }
    }

    Phase phase{{}, arena_.place(scratch.size() * machine_.threads, now, now), scratch.size()};
    for (const std::vector<Range>& band : bands)
      for (int part = 0; part < stage.parts; ++part) {
        std::vector<Step>& job = phase.jobs.emplace_back();
        for (int i = stage.first; i <= stage.last; ++i) {
          const Op& op = program_.ops[i];
          job.push_back({i,
                         band[i - stage.first],
                         share(op.channels, std::max(op.channel_unit, 1), part, stage.parts),
                         part,
                         {}});
          for (const Ref& ref : refs(op)) job.back().places.push_back(place_of(ref, stage, band));
        }
      }
    steps_.phases.push_back(std::move(phase));
  }

  const Program& program_;
  const std::vector<Stage>& stages_;
  const Machine& machine_;
  std::vector<Home> homes_;  // By buffer.
  ArenaPlan arena_;
  Steps steps_;
};

}  // namespace

Steps make_steps(const Program& program, const Schedule& schedule, const Machine& machine) {
  return Builder(program, schedule, machine).run();
}

}  // namespace tfsparse
