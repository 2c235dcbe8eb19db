// The last pass: a scheduled program becomes steps with addresses, and its weights are packed.
#pragma once

#include <vector>

#include "engine/program.h"
#include "engine/schedule.h"

namespace tfsparse {

struct Place {
  enum Space { kArena, kScratch, kInput, kOutput, kConstant } space;
  int index;  // Of an input, output or constant.
  ptrdiff_t offset, stride;
};

struct Step {
  int op;
  Range pixels, channels;
  int part;
  std::vector<Place> places;  // The inputs, then the output.
};

struct Phase {
  std::vector<std::vector<Step>> jobs;  // Independent of each other.
  size_t scratch_offset, scratch_size;  // In the arena, where each thread has its own.
};

struct Steps {
  std::vector<Phase> phases;
  std::vector<Bound> kernels;  // By operation.
  size_t arena_size;
};

Steps make_steps(const Program& program, const Schedule& schedule, const Machine& machine);

}  // namespace tfsparse
