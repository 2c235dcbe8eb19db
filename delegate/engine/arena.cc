#include "engine/arena.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <algorithm>

#include "engine/shape.h"

namespace tfsparse {

size_t ArenaPlan::place(size_t floats, int now, int until) {
  floats = round_up(floats, kLineFloats);
  live_.erase(std::remove_if(live_.begin(), live_.end(), [&](const Block& b) { return b.until < now; }),
              live_.end());
  size_t begin = 0;
  auto next = live_.begin();
  for (; next != live_.end() && next->begin < begin + floats; ++next) begin = next->end;
  live_.insert(next, {begin, begin + floats, until});
  size_ = std::max(size_, begin + floats);
  return begin;
}

Arena::Arena(const std::vector<size_t>& sizes) {
  constexpr size_t kPageFloats =
      1024;  // Prefetchers stay within a page, and so out of another thread's area.
  size_t floats = 0;
  for (const size_t size : sizes) {
    starts_.push_back(floats);
    floats += round_up(size, kPageFloats);
  }
  // Kernels stride across many pages, and scattered pages share L2 sets unevenly. Huge pages cure both.
  constexpr size_t kHugePage = 2 << 20;
  const size_t wanted = std::max(floats, kLineFloats) * sizeof(float);
  const size_t alignment = wanted > kHugePage / 4 ? kHugePage : kPageFloats * sizeof(float);
  const size_t bytes = round_up(wanted, alignment);
  void* memory = nullptr;
  require(posix_memalign(&memory, alignment, bytes) == 0, "cannot allocate ", bytes,
          " bytes of working memory");
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  memory_.reset(static_cast<float*>(memory));
}

}  // namespace tfsparse
