// The option dynamic_sigma: which convolutions have a gate, and with what sigma.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace tfsparse {

// One value for every CONV_2D but the first, or one for each of those. An empty one stands for no gate.
// Counting convolutions alone keeps stored values right when a file is rewritten as sparse, dense or float16.
using Sigmas = std::vector<std::optional<double>>;

// The metadata entry that holds a model's own values, in the text of the option.
constexpr const char* kSigmaEntry = "tfsparse.dynamic_sigma";

struct DynamicSigma {
  Sigmas sigmas{std::nullopt};
  bool from_model = false;

  bool is_off() const { return !from_model && sigmas == Sigmas{std::nullopt}; }
};

using Gates = std::map<int, double>;  // Sigma by operator.

// Finite numbers or "off", between commas.
Sigmas parse_sigmas(std::string_view text);

// `convolutions` is the indices of a graph's CONV_2D operators, and `stored` the model's kSigmaEntry.
Gates gates_of(const DynamicSigma& option, const std::vector<int>& convolutions,
               std::optional<std::string_view> stored);

}  // namespace tfsparse
