// For libFuzzer: any bytes are either refused with a message, or compiled and run without a stray access.
#include "standalone/network.h"

namespace tfsparse {

namespace portable {
extern const Kernels kKernels;
}

// Only the portable kernels are built, which keeps the build short. These satisfy the linker.
namespace avx512 {
extern const Kernels kKernels{};
}
namespace avx2 {
extern const Kernels kKernels{};
}

namespace {

// A valid model may take any time and memory, which libFuzzer would count as a hang or a leak.
bool is_small(const Network& network) {
  constexpr double kMostElements = 1 << 17, kMostProducts = 1 << 22;
  const Graph graph = network.graph();
  double size = 0, products = 0;
  for (const Network::Port& input : network.inputs) size += elements(input.shape);
  for (const Tensor& tensor : graph.tensors) size += elements(tensor.shape);
  for (const Node& node : graph.nodes) {
    const Shape& out = graph.shape(node.output);
    const double filter = node.filter ? elements(node.filter->shape()) : 0;
    size += filter;
    products += elements(out) * (node.filter ? filter / out.back() : double(node.y.size) * node.x.size);
  }
  return size <= kMostElements && products <= kMostProducts;
}

void try_model(std::string bytes) try {
  // A small cache forces bands of rows. The length picks it, so that the corpus is plain .tflite files.
  const Caches caches{32 << 10, bytes.size() / 4 % 2 ? size_t{4} << 10 : size_t{1} << 20};
  Network network(std::move(bytes));
  if (!is_small(network)) return;
  network.prepare({&portable::kKernels, caches});
  network.run();
} catch (const Error&) {
}

}  // namespace
}  // namespace tfsparse

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  tfsparse::try_model({data, size});
  return 0;
}
