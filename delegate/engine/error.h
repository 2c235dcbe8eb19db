// The one kind of failure: a message for the user.
#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace tfsparse {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
std::string text(const T& part) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(part);
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    std::string list;
    for (const int item : part) list += (list.empty() ? "" : ", ") + std::to_string(item);
    return "[" + list + "]";
  } else {
    return part;
  }
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error((text(parts) + ...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

}  // namespace tfsparse
