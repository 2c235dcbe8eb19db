#include "engine/arena.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <algorithm>
#include <tuple>

#include "engine/shape.h"

namespace tfsparse {

uint64_t place(std::vector<Block> blocks) {
  std::sort(blocks.begin(), blocks.end(), [](const Block& a, const Block& b) {
    return std::tie(a.first, b.floats) < std::tie(b.first, a.floats);
  });
  struct Taken {
    uint64_t begin, end;
    int last;
  };
  std::vector<Taken> live;  // By offset.
  uint64_t size = 0;
  for (const Block& block : blocks) {
    live.erase(std::remove_if(live.begin(), live.end(), [&](const Taken& t) { return t.last < block.first; }),
               live.end());
    const uint64_t floats = round_up(block.floats, kLineFloats);
    uint64_t begin = 0;
    auto next = live.begin();
    for (; next != live.end() && next->begin < begin + floats; ++next) begin = next->end;
    live.insert(next, {begin, begin + floats, block.last});
    *block.offset = begin;
    size = std::max(size, begin + floats);
  }
  return size;
}

Arena::Arena(const std::vector<uint64_t>& sizes) {
  constexpr uint64_t kPageFloats =
      1024;  // Prefetchers stay within a page, and so out of another thread's area.
  uint64_t floats = 0;
  for (const uint64_t size : sizes) {
    starts_.push_back(floats);
    floats += round_up(size, kPageFloats);
  }
  // Kernels stride across many pages, and scattered pages share L2 sets unevenly. Huge pages cure both.
  constexpr uint64_t kHugePage = 2 << 20;
  const uint64_t wanted = std::max(floats, kLineFloats) * sizeof(float);
  const uint64_t alignment = wanted > kHugePage / 4 ? kHugePage : kPageFloats * sizeof(float);
  const uint64_t bytes = round_up(wanted, alignment);
  void* memory = nullptr;
  require(bytes <= PTRDIFF_MAX && posix_memalign(&memory, alignment, bytes) == 0,
          "out of memory: the model needs ", bytes, " bytes");
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  memory_.reset(static_cast<float*>(memory));
}

}  // namespace tfsparse
