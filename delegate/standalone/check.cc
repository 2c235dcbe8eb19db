#include "standalone/check.h"

#include <algorithm>

#include "standalone/operator_names.h"
#include "standalone/reader.h"
#include "tflite/operands.h"

namespace tfsparse {
namespace {

constexpr int64_t kMaxExpanded = int64_t{1} << 29;  // Sparse tensors' elements together: 2 GiB of float32.
constexpr int kLstm = 16;

// A name can hold any bytes, and any number of them.
std::string described(const Model& model, int index) {
  std::string name = model.tensors[index].name.substr(0, 80);
  std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return (model.tensors[index].sparse ? "sparse tensor " : "tensor ") + text(index) + " ('" + name + "')";
}

void check_sparse(const ModelTensor& tensor) {
  require(tensor.data, "it has no values");
  require(tensor.type == abi::kFloat32 || tensor.type == abi::kFloat16 || tensor.type == abi::kInt8,
          "its values are not float32, float16 or int8");
  validate(*tensor.sparse, tensor.shape, value_count(tensor));
  // Stock kernels find the size of a block by its position.
  const Ints &blocked = tensor.sparse->blocked, &order = tensor.sparse->order;
  require(std::is_sorted(blocked.begin(), blocked.end()) &&
              (blocked.size <= 2 || std::is_sorted(order.end() - blocked.size, order.end())),
          "its blocks are not in the order of their axes");
}

void check_tensor(const ModelTensor& tensor) {
  Shape lengths = tensor.shape;
  for (int& length : lengths) length = std::max(length, 1);
  if (!tensor.data) elements(lengths);
  if (tensor.sparse) check_sparse(tensor);
}

bool has_filter(const Operator& op) {
  return op.code == abi::kConv2d || op.code == abi::kDepthwiseConv2d || op.code == abi::kFullyConnected;
}

void check_operator(const Operator& op, const Model& model) {
  const bool prepares_weights = op.code == abi::kDensify || op.code == abi::kDequantize;
  const size_t required = has_filter(op) ? 2 : prepares_weights;
  require(op.inputs.size() >= required && (!required || op.outputs.size() == 1), "it has ", op.inputs.size(),
          " inputs and ", op.outputs.size(), " outputs");
  for (size_t position = 0; position < op.inputs.size(); ++position) {
    const int input = op.inputs[position];
    require(input != abi::kOmitted || position >= required, "its input ", position, " is missing");
    if (input == abi::kOmitted || !model.tensors[input].sparse) continue;
    const bool is_weights =
        (op.code == abi::kFullyConnected && position == 1) || (op.code == kLstm && position);
    if (op.code != abi::kDensify && !is_weights)
      fail("it reads ", described(model, input), " without DENSIFY");
  }
  if (op.code != abi::kDensify) return;
  const ModelTensor &stored = model.tensors[op.inputs[0]], &dense = model.tensors[op.outputs[0]];
  require(stored.sparse && stored.type == dense.type, "its input is not a sparse form of its output");
  require(stored.shape == dense.shape, "it expands shape ", stored.shape, " to ", dense.shape);
}

}  // namespace

void check_tflite(std::string_view bytes) {
  int64_t expanded = 0;
  for (const ModelFile& graph : read_graphs(bytes)) {
    const Model& model = graph.model;
    for (size_t i = 0; i < model.tensors.size(); ++i)
      in_context(described(model, static_cast<int>(i)), [&] { check_tensor(model.tensors[i]); });
    for (const Operator& op : model.operators)
      in_context("operator " + text(op.index) + " (" + operator_name(op.code) + ")",
                 [&] { check_operator(op, model); });
    for (const ModelTensor& tensor : model.tensors) expanded += tensor.sparse ? elements(tensor.shape) : 0;
    require(expanded <= kMaxExpanded, "its sparse tensors expand to more than ", kMaxExpanded, " elements");
    for (const int output : graph.outputs)
      if (model.tensors[output].sparse) fail(described(model, output), " is an output");
  }
}

}  // namespace tfsparse
