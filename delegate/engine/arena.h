// Working memory: offsets planned by lifetime, in one allocation.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace tfsparse {

constexpr size_t kLineFloats = 16;

// Hands out offsets, in floats, as time goes forward. It takes the lowest gap, which is the likeliest to
// be in the cache.
class ArenaPlan {
 public:
  // A block that is in use from step `now` to step `until`, inclusive.
  size_t place(size_t floats, int now, int until);
  size_t size() const { return size_; }

 private:
  struct Block {
    size_t begin, end;
    int until;
  };
  std::vector<Block> live_;  // By offset.
  size_t size_ = 0;
};

// Several areas of the given sizes, in floats.
class Arena {
 public:
  Arena() = default;
  explicit Arena(const std::vector<size_t>& sizes);
  float* operator[](int area) const { return memory_.get() + starts_[area]; }

 private:
  std::vector<size_t> starts_;
  std::unique_ptr<float, void (*)(void*)> memory_{nullptr, std::free};
};

}  // namespace tfsparse
