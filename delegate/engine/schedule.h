// Decides which operations run together, a band of pixels at a time.
//
// Once the arithmetic is sparse, writing a layer out to L3 and reading it back costs as much as computing
// it. So a stage takes a few consecutive operations through one band after another, and what passes between
// them stays in L2. Bands overlap where a window needs its neighbours, and recompute that overlap: they are
// then independent, and serve as the jobs of the thread pool too.
#pragma once

#include <vector>

#include "engine/program.h"

namespace tfsparse {

struct Stage {
  int first, last;  // Operations. Only the last one's output outlives the stage.
  int bands;
  int parts;  // Ranges of channels. Only a stage of one operation and one band has several.
};

// The cheapest division into stages under the cost model, and its cycles.
struct Schedule {
  std::vector<Stage> stages;
  double cycles;
};
Schedule schedule(const Program& program, const Machine& machine);

// The pixels that each operation of a stage computes for one band.
std::vector<Range> band_ranges(const Program& program, const Stage& stage, int band, const Machine& machine);

}  // namespace tfsparse
