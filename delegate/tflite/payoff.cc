#include "tflite/payoff.h"

#include "engine/engine.h"

namespace tfsparse {
namespace {

// XNNPACK on a good day: dense arithmetic near the peak, and one pass over memory for each operator.
double stock_cycles(const Node& node, const Graph& graph, int lanes) {
  const Shape& shape = graph.shape(node.output);
  const double written = elements(shape), vectors = written / lanes;
  const double moved = vectors + double(elements(graph.shape(node.inputs[0]))) / lanes;
  switch (node.kind) {
    case Kind::kConv: {
      const double weights = elements(node.filter->shape());
      return std::max(0.55 * vectors * node.filter->columns() + moved, weights / 6);
    }
    case Kind::kDepthwise:
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      return 0.6 * vectors * node.y.size * node.x.size + moved;
    case Kind::kActivate:
      return moved + (node.activation.curve == Curve::kNone ? 0 : 2 * vectors);
    case Kind::kSoftmax:
      return 5 * moved;
    case Kind::kReshape:
    case Kind::kSqueeze:
      return 0;
    default:
      return moved;
  }
}

}  // namespace

double expected_speedup(Graph graph, const Machine& machine) {
  constexpr double kCallCycles = 3000;  // For one more node in the interpreter, between two of XNNPACK's.
  infer_shapes(graph);
  double stock = 0;
  for (const Node& node : graph.nodes) stock += stock_cycles(node, graph, machine.kernels->lanes);
  if (getenv("K_E"))
    printf("est stock %.3f ours %.3f\n", stock / 4.35e6, estimate_cycles(graph, machine) / 4.35e6),
        fflush(stdout);
  return stock / (estimate_cycles(std::move(graph), machine) + kCallCycles);
}

}  // namespace tfsparse
