#include "tflite/options.h"

#include <charconv>

#include "engine/engine.h"

namespace tfsparse {
namespace {

bool choice(const std::string& key, const std::string& value, const char* off, const char* on) {
  require(value == off || value == on, "option ", key, " cannot be '", value, "'; valid values: ", off, ", ",
          on);
  return value == on;
}

size_t kilobytes(const std::string& key, const std::string& value) {
  constexpr size_t kMost = 1 << 20;
  size_t count = 0;
  const char* const end = value.data() + value.size();
  require(std::from_chars(value.data(), end, count).ptr == end && count >= 1 && count <= kMost, "option ",
          key, " cannot be '", value, "'; valid values: 1 to ", kMost);
  return count << 10;
}

}  // namespace

Options parse_options(const std::vector<std::pair<std::string, std::string>>& pairs) {
  Options options{{nullptr, cpu_caches()}};
  std::string isa;
  for (const auto& [key, value] : pairs) {
    if (key == "isa")
      isa = value;
    else if (key == "take")
      options.take_all = choice(key, value, "faster", "all");
    else if (key == "profile")
      options.profile = choice(key, value, "0", "1");
    else if (key == "cache_kb")
      options.machine.caches.l2 = kilobytes(key, value);
    else
      fail("unknown option '", key, "'; valid options: isa, take, profile, cache_kb");
  }
  options.machine.kernels = &kernels_named(isa);
  return options;
}

}  // namespace tfsparse
