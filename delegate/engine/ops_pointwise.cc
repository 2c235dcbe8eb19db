// Matrix times planes: 1x1 convolutions, fully connected layers, and any convolution once it is unfolded.
#include <map>

#include "engine/ops.h"
#include "engine/sparse_layout.h"

namespace tfsparse {
namespace {

// Adding zero turns -0 into +0, so that the zeros which pad a group cannot change a sum's sign.
std::vector<float> biases(const Node& node) {
  std::vector<float> bias = node.bias ? node.bias->dense() : std::vector<float>(node.filter->rows());
  for (float& value : bias) value += 0.f;
  return bias;
}

Op matvec_op(const Node& node, const Geometry& out, const Machine& machine) {
  const int columns = node.filter->columns();
  // Each weight is used once, so the limit is how fast they arrive.
  Op op = basic_op(out, machine, columns / 6.0, 6);
  op.bind = [node, columns, kernel = machine.kernels->matvec](int, int) {
    const float* const in_place = node.filter->floats_in_place();
    return Bound{"dense matvec",
                 [=, activation = node.activation, bias = biases(node),
                  copy = in_place ? std::vector<float>() : node.filter->dense()](const Work& work) {
                   kernel({columns, in_place ? in_place : copy.data(), bias.data(), activation}, work);
                 }};
  };
  return op;
}

// Layouts and packed weights, shared by the copies of an operation that serve the images of a batch.
class Spmm {
 public:
  Spmm(const Node& node, bool one_pixel, const Machine& machine)
      : node_(node), one_pixel_(one_pixel), machine_(machine) {}

  double cycles(int pixels) {
    const int vectors = vectors_in(pixels), modelled = std::min(vectors, kLongBand);
    const double curve = curve_cycles(node_.activation) * node_.filter->rows() * vectors;
    return layout(modelled).cycles * (modelled < vectors ? double(vectors) / modelled : 1) + curve;
  }

  Bound bind(int pixels, int parts) {
    const int vectors = vectors_in(pixels);
    Bound& bound = bound_[{vectors, parts}];
    if (bound.run) return bound;
    const SparseLayout chosen = layout(vectors);
    const auto matrix = std::make_shared<const PackedMatrix>(*node_.filter, chosen, parts);
    const auto bias = std::make_shared<const std::vector<float>>(biases(node_));
    const SpmmParams params{
        chosen.block,   chosen.rows,  chosen.vectors,  chosen.runs, node_.inputs.size() > 1,
        matrix->runs(), bias->data(), node_.activation};
    bound.kernel =
        "spmm " + text(std::max(chosen.vectors * machine_.kernels->lanes, 1)) + "x" + text(chosen.block);
    if (getenv("K_V")) bound.kernel += " r" + text(chosen.rows) + " k" + text(chosen.runs);
    bound.run = [params, matrix, bias, kernel = machine_.kernels->spmm](const Work& work) {
      kernel(params, work);
    };
    return bound;
  }

 private:
  static constexpr int kLongBand = 24;  // Vectors, beyond which cost is taken as proportional.

  int vectors_in(int pixels) const { return one_pixel_ ? 0 : divide_up(pixels, machine_.kernels->lanes); }

  const SparseLayout& layout(int vectors) {
    const auto [entry, is_new] = layouts_.try_emplace(vectors);
    if (is_new) entry->second = choose_layout(*node_.filter, vectors, machine_);
    return entry->second;
  }

  Node node_;
  bool one_pixel_;
  Machine machine_;
  std::map<int, SparseLayout> layouts_;
  std::map<std::pair<int, int>, Bound> bound_;
};

}  // namespace

Op pointwise_op(const Node& node, const Geometry& out, const Machine& machine) {
  const auto spmm = std::make_shared<Spmm>(node, out.pixels() == 1, machine);
  Op op = matvec_op(node, out, machine);
  if (out.pixels() > 1 || spmm->cycles(1) < op.cycles(1)) {
    op.cycles = [spmm](int pixels) { return spmm->cycles(pixels); };
    op.bind = [spmm](int pixels, int parts) { return spmm->bind(pixels, parts); };
  }
  const double weights = node.filter->occupied_blocks(1);
  op.reads = Reads::kAnyChannel;
  op.flops = 2 * weights * out.pixels();
  op.weight_bytes = static_cast<size_t>(4 * weights + 2 * node.filter->occupied_blocks(4));
  return op;
}

}  // namespace tfsparse
