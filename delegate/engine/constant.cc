#include "engine/constant.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tfsparse {
namespace {

float from_half(uint16_t half) {
  const uint32_t magnitude = half & 0x7fff;
  uint32_t bits = magnitude >= 0x7c00 ? magnitude << 13 | 0x7f800000 : (magnitude << 13) + (112 << 23);
  float value = magnitude * 0x1p-24f;  // Right for subnormals.
  if (magnitude >= 0x400) std::memcpy(&value, &bits, 4);
  std::memcpy(&bits, &value, 4);
  bits |= uint32_t{half & 0x8000u} << 16;
  std::memcpy(&value, &bits, 4);
  return value;
}

// Where a level lies in the dense tensor.
struct Placement {
  int axis, length, step;
};

std::vector<Placement> placements(const SparseFormat& format, const Shape& shape) {
  const int rank = static_cast<int>(shape.size()), depth = rank + static_cast<int>(format.blocked.size);
  require(
      rank > 0 && depth <= 16 && format.order.size == size_t(depth) && format.levels.size() == size_t(depth),
      "it has ", format.levels.size(), " dimensions and ", format.order.size, " in its traversal order, not ",
      depth);
  std::vector<Placement> placed(depth);
  std::vector<int> block(rank), seen(depth);
  for (int level = depth - 1; level >= 0; --level) {
    const int id = format.order[level];
    require(id >= 0 && id < depth && (id < rank) == (level < rank) && !seen[id]++,
            "its traversal order is not a permutation of its axes, then of its blocks");
    if (id >= rank) {
      const int axis = format.blocked[id - rank], size = format.levels[level].size;
      require(axis >= 0 && axis < rank && !block[axis], "its block map names axis ", axis);
      require(size > 0 && shape[axis] % size == 0, "blocks of ", size, " do not divide an axis of ",
              shape[axis]);
      block[axis] = size;
      placed[level] = {axis, size, 1};
    } else {
      const int size = std::max(block[id], 1);
      placed[level] = {id, shape[id] / size, size};
    }
  }
  return placed;
}

void validate_children(const int32_t* begin, const int32_t* end, int length) {
  bool ascending = true;
  for (const int32_t* index = begin; index != end; ++index) {
    require(*index >= 0 && *index < length, "index ", *index, " is outside an axis of ", length);
    ascending &= index == begin || index[-1] < *index;
  }
  if (ascending) return;
  std::vector<int32_t> sorted(begin, end);
  std::sort(sorted.begin(), sorted.end());
  const auto twice = std::adjacent_find(sorted.begin(), sorted.end());
  if (twice != sorted.end()) fail("index ", *twice, " occurs twice in one segment");
}

}  // namespace

void validate(const SparseFormat& format, const Shape& shape, size_t values) {
  elements(shape);
  const std::vector<Placement> placed = placements(format, shape);
  size_t nodes = 1;
  for (size_t depth = 0; depth < placed.size(); ++depth) {
    const SparseFormat::Level& level = format.levels[depth];
    const int length = placed[depth].length;
    if (!level.compressed) {
      require(level.size == length, "dense dimension ", depth, " has size ", level.size, ", not ", length);
      nodes *= length;
      continue;
    }
    require(level.segments.size == nodes + 1, "it has ", level.segments.size, " segments, not ", nodes + 1);
    require(level.segments[0] == 0, "its segments start at ", level.segments[0], ", not 0");
    require(std::is_sorted(level.segments.begin(), level.segments.end()), "its segments run backwards");
    require(size_t(level.segments[nodes]) <= level.indices.size, "its segments end at ",
            level.segments[nodes], ", past its ", level.indices.size, " indices");
    for (size_t node = 0; node < nodes; ++node)
      validate_children(level.indices.data + level.segments[node],
                        level.indices.data + level.segments[node + 1], length);
    nodes = level.segments[nodes];
  }
  require(nodes <= values, "its indices call for ", nodes, " values, but it holds ", values);
}

Constant::Constant(Shape shape, const void* data, size_t count, bool half, std::optional<SparseFormat> format)
    : shape_(std::move(shape)), data_(data), half_(half), format_(std::move(format)) {
  if (format_)
    validate(*format_, shape_, count);
  else
    require(count >= size_t(elements(shape_)), "a constant of shape ", shape_, " holds only ", count,
            " values");
}

inline float Constant::value(size_t index) const {
  uint16_t half;
  float single;
  if (half_)
    std::memcpy(&half, static_cast<const char*>(data_) + 2 * index, 2);
  else
    std::memcpy(&single, static_cast<const char*>(data_) + 4 * index, 4);
  return half_ ? from_half(half) : single;
}

// Calls visit(row, column, value) for each value of a sparse tensor.
template <class Visit>
void Constant::for_each_stored(Visit visit) const {
  struct Step {
    const SparseFormat::Level* level;
    int rows, columns;
  };
  std::vector<Step> steps;
  for (const Placement& p : placements(*format_, shape_))
    steps.push_back({&format_->levels[steps.size()], p.axis ? 0 : p.step,
                     p.axis ? p.step * elements(shape_, p.axis + 1) : 0});
  while (steps.size() > 1 && !steps.back().level->compressed && steps.back().level->size == 1)
    steps.pop_back();

  const auto descend = [&](auto& self, size_t depth, int node, int row, int column) -> void {
    const Step step = steps[depth];
    const SparseFormat::Level& level = *step.level;
    const int begin = level.compressed ? level.segments[node] : node * level.size;
    const int end = level.compressed ? level.segments[node + 1] : begin + level.size;
    const bool leaves = depth + 1 == steps.size();
    for (int child = begin; child < end; ++child) {
      const int index = level.compressed ? level.indices[child] : child - begin;
      if (leaves)
        visit(row + index * step.rows, column + index * step.columns, value(child));
      else
        self(self, depth + 1, child, row + index * step.rows, column + index * step.columns);
    }
  };
  descend(descend, 0, 0, 0, 0);
}

const float* Constant::floats_in_place() const {
  const bool aligned = reinterpret_cast<uintptr_t>(data_) % alignof(float) == 0;
  return half_ || format_ || !aligned ? nullptr : static_cast<const float*>(data_);
}

std::vector<float> Constant::dense() const {
  std::vector<float> values(elements(shape_));
  if (format_) {
    for_each_stored(
        [&, width = columns()](int row, int column, float x) { values[row * width + column] = x; });
  } else {
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(i);
  }
  return values;
}

Csr Constant::csr() const {
  Csr csr;
  csr.starts.resize(rows() + 1);
  const int width = columns();
  if (!format_) {
    std::vector<Csr::Entry> found(width + 1);
    csr.entries.reserve(static_cast<size_t>(1.1 * occupied_blocks(1)));
    for (int row = 0; row < rows(); ++row) {
      int count = 0;
      for (int column = 0; column < width; ++column) {
        const float x = value(row * width + column);
        found[count] = {column, x};
        count += x != 0;
      }
      csr.entries.insert(csr.entries.end(), found.begin(), found.begin() + count);
      csr.starts[row + 1] = static_cast<int>(csr.entries.size());
    }
    return csr;
  }
  for_each_stored([&](int row, int, float x) { csr.starts[row + 1] += x != 0; });
  std::partial_sum(csr.starts.begin(), csr.starts.end(), csr.starts.begin());
  csr.entries.resize(csr.starts.back());
  std::vector<int> next = csr.starts;
  for_each_stored([&](int row, int column, float x) {
    if (x != 0) csr.entries[next[row]++] = {column, x};
  });
  const auto by_column = [](const Csr::Entry& a, const Csr::Entry& b) { return a.column < b.column; };
  for (int row = 0; row < rows(); ++row) {
    const auto begin = csr.entries.begin() + csr.starts[row], end = csr.entries.begin() + csr.starts[row + 1];
    if (!std::is_sorted(begin, end, by_column)) std::sort(begin, end, by_column);
  }
  return csr;
}

double Constant::occupied_blocks(int block) const {
  if (!occupied_) {
    // One byte per column of each sampled group of four rows, with a bit for each row.
    constexpr int kSampleBytes = 4096;
    const int width = columns(), groups = divide_up(rows(), 4);
    int shift = 0;
    while (groups >> shift > 8 && (groups >> shift) * width > kSampleBytes) ++shift;
    const int sampled = divide_up(groups, 1 << shift);
    std::vector<uint8_t> bits(size_t(sampled) * width);
    const auto mark = [&](int row, int column, float x) {
      bits[(row >> (shift + 2)) * width + column] |= (x != 0) << row % 4;
    };
    const auto in_sample = [&](int row) { return (row / 4 & ((1 << shift) - 1)) == 0; };
    if (format_) {
      for_each_stored([&](int row, int column, float x) {
        if (in_sample(row)) mark(row, column, x);
      });
    } else {
      for (int row = 0; row < rows(); ++row)
        for (int column = 0; column < width && in_sample(row); ++column)
          mark(row, column, value(row * width + column));
    }
    std::array<int, 16> patterns{};
    for (const uint8_t pattern : bits) ++patterns[pattern];
    std::array<double, 3> counts{};
    for (int pattern = 1; pattern < 16; ++pattern) {
      const double count = double(patterns[pattern]) * groups / sampled;
      counts[0] += count * __builtin_popcount(pattern);
      counts[1] += count * ((pattern % 4 != 0) + (pattern / 4 != 0));
      counts[2] += count;
    }
    occupied_ = counts;
  }
  return (*occupied_)[block / 2];
}

}  // namespace tfsparse
