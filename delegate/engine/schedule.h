// Decides which operations of a segment run together, a band of pixels at a time.
//
// Once the arithmetic is sparse, writing a layer out to L3 and reading it back costs as much as computing
// it. So a stage takes a few consecutive operations through one band after another, and what passes between
// them stays in L2. Bands overlap where a window needs its neighbours, and recompute that overlap.
#pragma once

#include <vector>

#include "engine/partition.h"

namespace tfsparse {

struct Stage {
  int first, last;  // Operations. Only the last one's output outlives the stage.
  int bands;
};

// The fastest stages for a slab under the cost model.
std::vector<Stage> schedule(const Program& program, const Segment& segment, const Slab& slab,
                            const Machine& machine);

// The pixels that each operation of a stage computes for one band.
std::vector<Range> band_pixels(const Program& program, const Stage& stage, const Slab& slab, int band,
                               const Machine& machine);

}  // namespace tfsparse
