#include "engine/schedule.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tfsparse {
namespace {

double knob(const char* name, double value) {
  const char* s = getenv(name);
  return s ? atof(s) : value;
}

constexpr int kMaxStageOps = 10;
const double kCyclesPerSpilledByte = knob("K_SPILL", 0.04);
const double kCyclesPerSharedByte = knob("K_SHARE", 0.04);  // For reading what another core wrote.
const double kBarrierCycles = knob("K_BAR", 2500);
const double kLow = knob("K_LOW", 0.5), kHigh = knob("K_HIGH", 1.5);

// The share of a working set of this size that misses L2.
double spilled(double bytes, const Machine& machine) {
  return std::clamp((bytes / machine.caches.l2 - kLow) / (kHigh - kLow), 0.0, 1.0);
}

// Bands start on whole vectors or whole rows, as the last operation needs; on both if that keeps them even.
int band_unit(const Op& op, int bands, const Machine& machine) {
  if (op.whole_rows) return op.width;
  const int lanes = machine.kernels->lanes;
  const int64_t both = std::lcm<int64_t>(op.width, lanes);
  return op.pixels % (both * bands) == 0 || op.pixels >= 4 * both * bands ? static_cast<int>(both) : lanes;
}

// Follows one band of an operation back through the operations before it.
class Demand {
 public:
  Demand(const Program& program, int last, int band, int bands, const Machine& machine)
      : program_(program), next_(last) {
    const Op& op = program.ops[last];
    wanted_.push_back({op.output.buffer, share(op.pixels, band_unit(op, bands, machine), band, bands)});
  }

  // Steps back by one operation, and returns what it must compute.
  Range step() {
    const Op& op = program_.ops[next_--];
    const auto entry = find(op.output.buffer);
    Range range = entry->second;
    wanted_.erase(entry);
    if (op.whole_rows) range = {range.begin / op.width * op.width, round_up(range.end, op.width)};
    const Range needed = op.needs ? op.needs(range) : range;
    for (const Ref& input : op.inputs) {
      if (const auto known = find(input.buffer); known == wanted_.end())
        wanted_.push_back({input.buffer, needed});
      else
        known->second = {std::min(known->second.begin, needed.begin),
                         std::max(known->second.end, needed.end)};
    }
    return range;
  }

  // The buffers that the operations so far read from earlier ones, and which pixels.
  using Wanted = std::vector<std::pair<int, Range>>;
  const Wanted& wanted() const { return wanted_; }

 private:
  Wanted::iterator find(int buffer) {
    return std::find_if(wanted_.begin(), wanted_.end(),
                        [&](const auto& entry) { return entry.first == buffer; });
  }

  const Program& program_;
  int next_;
  Wanted wanted_;
};

class Planner {
 public:
  Planner(const Program& program, const Machine& machine)
      : program_(program),
        machine_(machine),
        last_reader_(program.buffers.size(), -1),
        best_(program.ops.size() + 1) {
    for (size_t i = 0; i < program.ops.size(); ++i)
      for (const Ref& input : program.ops[i].inputs) last_reader_[input.buffer] = static_cast<int>(i);
    best_[0].cycles = 0;
  }

  Schedule run() && {
    for (int last = 0; last < static_cast<int>(program_.ops.size()); ++last) {
      const Op& op = program_.ops[last];
      const int most = divide_up(op.pixels, op.whole_rows ? op.width : machine_.kernels->lanes);
      try_stages(last, 1);
      for (int each = 1; each * machine_.threads <= most; each += 1 + each / 8)
        if (each * machine_.threads > 1 && !try_stages(last, each * machine_.threads)) break;
    }
    Schedule schedule{{}, best_.back().cycles};
    for (size_t end = program_.ops.size(); end > 0; end = best_[end].stage.first)
      schedule.stages.push_back(best_[end].stage);
    std::reverse(schedule.stages.begin(), schedule.stages.end());
    return schedule;
  }

 private:
  struct Best {
    double cycles = INFINITY;  // Of everything up to the end of the stage.
    Stage stage{};
  };

  double bytes(int buffer, int pixels = INT32_MAX) const {
    const Buffer& b = program_.buffers[buffer];
    return double(sizeof(float)) * b.channels * std::min(pixels, b.pixels);
  }

  bool can_precede(int first, int last) const {
    const Op& op = program_.ops[first];
    const int reader = last_reader_[op.output.buffer];
    return program_.buffers[op.output.buffer].storage == Buffer::kPlanes && reader > first && reader <= last;
  }

  void offer(const Stage& stage, double cycles) {
    const int threads = std::min(stage.bands * stage.parts, machine_.threads);
    cycles = best_[stage.first].cycles + cycles / threads + (threads > 1 ? kBarrierCycles : 0);
    if (cycles < best_[stage.last + 1].cycles) best_[stage.last + 1] = {cycles, stage};
  }

  // Tries every stage that ends at `last` and has so many bands. Returns whether more bands might help.
  bool try_stages(int last, int bands) {
    const Op& final = program_.ops[last];
    Demand demand(program_, last, (bands - 1) / 2, bands, machine_);
    const int threads = std::min(bands, machine_.threads);
    double compute = 0, inner = 0, weights = 0, working = 0;  // Per band; the last three in bytes.
    double scale = 0;                                         // From the sampled band to all of them.
    for (int first = last; first > last - kMaxStageOps; --first) {
      const Op& op = program_.ops[first];
      const int pixels = demand.step().size();
      if (first == last) scale = std::max(double(op.pixels) / pixels, bands <= threads ? bands : 0.0);
      const double written =
          first == last ? bytes(op.output.buffer) / scale : bytes(op.output.buffer, pixels);
      double read = 0, outer = bytes(final.output.buffer);
      for (const auto& [buffer, range] : demand.wanted()) {
        const bool planar = program_.buffers[buffer].storage == Buffer::kPlanes;
        read += planar ? bytes(buffer, range.size()) : bytes(buffer) / scale;
        outer += bytes(buffer);
      }
      compute += op.cycles(pixels);
      weights += op.weight_bytes;
      if (first != last) inner += written;
      working = std::max(working, read + written);

      const double scratch = first == last ? 0 : working;
      const double missed = outer * spilled(outer / threads + scratch + weights, machine_) +
                            scale * (2 * inner + weights) * spilled(working + weights, machine_);
      const double cycles = scale * compute + kCyclesPerSpilledByte * missed;
      if (first < last || bands == threads) offer({first, last, bands, 1}, cycles);

      if (bands == 1) {
        const int parts = op.channel_unit ? std::min(machine_.threads, op.channels / op.channel_unit) : 1;
        if (parts > 1)
          offer({last, last, 1, parts},
                cycles + kCyclesPerSharedByte * read * (op.mixes_channels ? parts : 1));
        break;
      }
      if (first == 0 || !can_precede(first - 1, last)) break;
    }
    return spilled(2 * working, machine_) > 0;
  }

  const Program& program_;
  const Machine& machine_;
  std::vector<int> last_reader_;
  std::vector<Best> best_;  // By number of operations done.
};

}  // namespace

Schedule schedule(const Program& program, const Machine& machine) { return Planner(program, machine).run(); }

std::vector<Range> band_ranges(const Program& program, const Stage& stage, int band, const Machine& machine) {
  Demand demand(program, stage.last, band, stage.bands, machine);
  std::vector<Range> ranges(stage.last - stage.first + 1);
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) *range = demand.step();
  return ranges;
}

}  // namespace tfsparse
