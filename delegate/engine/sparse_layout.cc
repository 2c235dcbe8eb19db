#include "engine/sparse_layout.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace tfsparse {
namespace {

double knob(const char* name, double value) {
  const char* s = getenv(name);
  return s ? atof(s) : value;
}

// The share of L1 that a tile's inputs may fill; outputs and weights stream through the rest.
const double kL1Share = knob("K_L1", 0.7);
const int kT = knob("K_T", 0), kR = knob("K_R", 0);

SparseLayout with_cost(SparseLayout layout, const Constant& filter, int vectors, const Machine& machine) {
  const int block = layout.block, rows = layout.rows, tile = std::max(layout.vectors, 1);
  const int column_bytes =
      layout.vectors ? std::max<int>(tile * machine.kernels->lanes * sizeof(float), 64) : sizeof(float);
  const int columns_per_run = static_cast<int>(kL1Share * machine.caches.l1 / column_bytes);
  layout.runs = divide_up(filter.columns(), std::clamp(columns_per_run, 1, UINT16_MAX));

  const int tiles = divide_up(std::max(vectors, 1), tile);
  const double width = std::max(vectors, 1) / double(tiles);
  const double steps = filter.occupied_blocks(block) / rows,
               groups = double(filter.rows()) / block / rows * layout.runs;
  const double loads = rows * (width + block), multiply_adds = rows * width * block;
  const double step = std::max({0.55 * loads, 0.52 * multiply_adds, 4.0}) + 0.2;
  const double group = 4 + rows * block * (1 + 2 * width);
  layout.cycles = tiles * (steps * step + groups * group + layout.runs * 100 + filter.columns() * width);
  return layout;
}

// Merges each `block` rows into one, which has `block` values per column.
struct BlockRows {
  std::vector<int> starts{0}, columns;
  std::vector<float> values;

  BlockRows(const Csr& csr, int block) {
    columns.reserve(csr.entries.size() / block);
    values.reserve(csr.entries.size());
    for (size_t row = 0; row + 1 < csr.starts.size(); row += block) {
      int next[kMaxGroupChannels];
      std::copy_n(&csr.starts[row], block, next);
      const auto column_of = [&](int b) {
        return next[b] < csr.starts[row + b + 1] ? csr.entries[next[b]].column : INT32_MAX;
      };
      while (true) {
        int column = INT32_MAX;
        for (int b = 0; b < block; ++b) column = std::min(column, column_of(b));
        if (column == INT32_MAX) break;
        columns.push_back(column);
        for (int b = 0; b < block; ++b)
          values.push_back(column_of(b) == column ? csr.entries[next[b]++].value : 0);
      }
      starts.push_back(static_cast<int>(columns.size()));
    }
  }
};

struct Piece {
  int row, start, length;
};

// Stable, and linear in time: lengths are small.
std::vector<Piece> longest_first(const std::vector<Piece>& pieces) {
  int longest = 0;
  for (const Piece& piece : pieces) longest = std::max(longest, piece.length);
  std::vector<int> place(longest + 2);
  for (const Piece& piece : pieces) ++place[longest - piece.length + 1];
  std::partial_sum(place.begin(), place.end(), place.begin());
  std::vector<Piece> sorted(pieces.size());
  for (const Piece& piece : pieces) sorted[place[longest - piece.length]++] = piece;
  return sorted;
}

}  // namespace

SparseLayout choose_layout(const Constant& filter, int vectors, const Machine& machine) {
  SparseLayout best{};
  best.cycles = INFINITY;
  const auto consider = [&](int block, int rows, int tile) {
    SparseLayout layout = with_cost({block, rows, tile, 0, 0}, filter, vectors, machine);
    if (kT && tile != std::min(kT, vectors)) layout.cycles *= 3;
    if (kR && rows != kR) layout.cycles *= 3;
    if (layout.cycles < best.cycles) best = layout;
  };
  for (int block = 1; block <= 4 && filter.rows() % block == 0; block *= 2) {
    if (vectors == 0) consider(block, kMaxGroupChannels / block, 0);
    for (int rows = 1; block * rows <= kMaxGroupChannels; rows *= 2)
      for (int tile = std::min(vectors, widest_tile(machine.kernels->registers, block, rows)); tile > 0;
           --tile)
        consider(block, rows, tile);
  }
  return best;
}

PackedMatrix::PackedMatrix(const Constant& filter, const SparseLayout& layout, int parts) {
  const int block = layout.block, rows = layout.rows;
  const BlockRows matrix(filter.csr(), block);

  // First the order of the pieces, which gives the sizes; then the contents.
  std::vector<std::vector<Piece>> orders;
  std::vector<int> next = matrix.starts;
  size_t groups = 0, steps = 0;
  for (int part = 0; part < parts; ++part) {
    const Range channels = share(filter.rows(), kSpmmChannelUnit, part, parts);
    for (int run = 0; run < layout.runs; ++run) {
      const Range columns = share(filter.columns(), 1, run, layout.runs);
      const bool first = run == 0, last = run + 1 == layout.runs;
      std::vector<Piece> pieces;
      for (int row = channels.begin / block; row < channels.end / block; ++row) {
        const int start = next[row];
        while (next[row] < matrix.starts[row + 1] && matrix.columns[next[row]] < columns.end) ++next[row];
        if (first || last || next[row] > start) pieces.push_back({row, start, next[row] - start});
      }
      pieces = longest_first(pieces);
      while (pieces.size() % rows) pieces.push_back(pieces.back());
      for (size_t i = 0; i < pieces.size(); i += rows) steps += pieces[i].length;
      groups += pieces.size() / rows;
      runs_.push_back(
          {columns.begin, static_cast<int>(pieces.size() / rows), first, last, nullptr, nullptr, nullptr});
      orders.push_back(std::move(pieces));
    }
  }

  heads_.resize(groups * (1 + rows));
  columns_.resize(steps * rows);
  values_.resize(steps * rows * block);
  uint32_t* head = heads_.data();
  size_t slot = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    SparseRun& run = runs_[i];
    run.heads = head;
    run.columns = columns_.data() + slot;
    run.values = values_.data() + slot * block;
    for (const Piece* group = orders[i].data(); group != orders[i].data() + orders[i].size(); group += rows) {
      *head++ = group->length;
      for (int r = 0; r < rows; ++r) {
        *head++ = group[r].row * block;
        for (int step = 0; step < group[r].length; ++step) {
          const size_t from = group[r].start + step, to = slot + step * rows + r;
          columns_[to] = static_cast<uint16_t>(matrix.columns[from] - run.first_column);
          for (int b = 0; b < block; ++b) values_[to * block + b] = matrix.values[from * block + b];
        }
      }
      slot += size_t(group->length) * rows;
    }
  }
}

}  // namespace tfsparse
