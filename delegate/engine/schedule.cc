#include "engine/schedule.h"

#include <cmath>

#include "engine/demand.h"

namespace tfsparse {
namespace {

double knob(const char* name, double value) {
  const char* s = getenv(name);
  return s ? atof(s) : value;
}

constexpr int kMaxStageOps = 10;
constexpr double kL3Bytes = 16 << 20;
const double kCyclesPerSpilledByte = knob("K_SPILL", 0.04);
const double kDram = knob("K_DR", 0.5);
const double kLow = knob("K_LOW", 0.5), kHigh = knob("K_HIGH", 1.5);

class Planner {
 public:
  Planner(const Program& program, const Segment& segment, const Slab& slab, const Machine& machine)
      : program_(program),
        segment_(segment),
        slab_(slab),
        machine_(machine),
        best_(segment.last - segment.first + 2) {
    best_[0].cycles = 0;
  }

  std::vector<Stage> run() && {
    for (int last = segment_.first; last <= segment_.last; ++last) {
      const Op& op = program_.ops[last];
      const int most =
          slab_.computed[last].pixels.size() / (op.whole_rows ? op.width : machine_.kernels->lanes);
      for (int bands = 1; try_stages(last, bands) && (bands += 1 + bands / 8) <= most;) continue;
    }
    std::vector<Stage> stages;
    for (int end = segment_.last + 1; end > segment_.first; end = stages.back().first)
      stages.push_back(best_before(end).stage);
    return {stages.rbegin(), stages.rend()};
  }

 private:
  struct Best {
    double cycles = INFINITY;  // Of everything up to the end of the stage.
    Stage stage{};
  };

  Best& best_before(int op) { return best_[op - segment_.first]; }

  // The share of a working set of this size that misses L2.
  double spilled(double bytes) const {
    return std::clamp((bytes / machine_.caches.l2 - kLow) / (kHigh - kLow), 0.0, 1.0);
  }

  bool can_precede(int first, int last) const {
    if (first < segment_.first || last - first >= kMaxStageOps) return false;
    const int buffer = program_.ops[first].output.buffer;
    return program_.is_planar(buffer) && program_.buffers[buffer].last_reader <= last;
  }

  // Tries every stage that ends at `last` and has so many bands. Returns whether more bands might help.
  bool try_stages(int last, int bands) {
    const Op& final = program_.ops[last];
    const Range whole = slab_.computed[last].pixels,
                sample = piece_of(final, whole, (bands - 1) / 2, bands, machine_);
    const int unit = final.whole_rows ? 1 : machine_.kernels->lanes;
    const double scale =
        sample.empty() ? bands : double(divide_up(whole.size(), unit)) / divide_up(sample.size(), unit);
    const auto band_bytes = [&](int buffer, Range pixels) {
      return program_.is_planar(buffer) ? program_.bytes(buffer, pixels.size())
                                        : program_.bytes(buffer) * sample.size() / final.pixels;
    };
    Demand demand;
    double compute = 0, inner = 0, weights = 0, working = 0;  // Per band; the last three in bytes.
    for (int first = last;; --first) {
      const Op& op = program_.ops[first];
      const Range pixels = demand.step(op, first == last ? sample : Range{});
      const double written = band_bytes(op.output.buffer, pixels);
      double read = 0;
      for (const auto& [buffer, wanted] : demand.wanted()) read += band_bytes(buffer, wanted);
      const bool overwrites = pixels.size() <= op.overwrite_limit && (first < last || bands == 1);
      compute += pixels.empty() ? 0 : op.cycles(pixels.size());
      weights += op.weight_bytes;
      inner += first < last ? written : 0;
      working = std::max(working, overwrites ? read : read + written);

      const double outer = scale * (read + band_bytes(final.output.buffer, sample));
      const double missed = outer * spilled(weights + (first < last ? outer + working : working)) *
                                (1 + std::min(outer / kL3Bytes, 1.0) * kDram) +
                            scale * (2 * inner + weights) * spilled(working + weights);
      const double cycles = best_before(first).cycles + scale * compute + kCyclesPerSpilledByte * missed;
      if ((first < last) == (bands > 1) && cycles < best_before(last + 1).cycles)
        best_before(last + 1) = {cycles, {first, last, bands}};
      if (!can_precede(first - 1, last)) return first < last && spilled(2 * working) > 0;
    }
  }

  const Program& program_;
  const Segment& segment_;
  const Slab& slab_;
  const Machine& machine_;
  std::vector<Best> best_;  // By number of operations done.
};

}  // namespace

std::vector<Stage> schedule(const Program& program, const Segment& segment, const Slab& slab,
                            const Machine& machine) {
  return Planner(program, segment, slab, machine).run();
}

std::vector<Range> band_pixels(const Program& program, const Stage& stage, const Slab& slab, int band,
                               const Machine& machine) {
  const Range last =
      piece_of(program.ops[stage.last], slab.computed[stage.last].pixels, band, stage.bands, machine);
  Demand demand;
  std::vector<Range> pixels(stage.last - stage.first + 1);
  for (int i = stage.last; i >= stage.first; --i)
    pixels[i - stage.first] = demand.step(program.ops[i], i == stage.last ? last : Range{});
  return pixels;
}

}  // namespace tfsparse
