#include "tflite/model.h"

namespace tfsparse {
namespace {

Ints view(abi::IntArray* array) { return array ? Ints{array->begin(), size_t(array->size)} : Ints{}; }
std::vector<int> list(abi::IntArray* array) { return {view(array).begin(), view(array).end()}; }

SparseFormat sparse_format(const abi::Sparsity& sparsity) {
  SparseFormat format{view(sparsity.traversal_order), view(sparsity.block_map), {}};
  for (int i = 0; i < sparsity.dimension_count; ++i) {
    const abi::Dimension& d = sparsity.dimensions[i];
    const bool compressed = d.format == abi::kSparseDimension;
    format.levels.push_back({compressed, d.dense_size, compressed ? view(d.segments) : Ints{},
                             compressed ? view(d.indices) : Ints{}});
  }
  return format;
}

}  // namespace

Model read_model(abi::Context& context) {
  Model model;
  model.tensors.reserve(context.tensor_count);
  for (size_t i = 0; i < context.tensor_count; ++i) {
    const abi::Tensor& t = context.tensors[i];
    const void* const data = t.allocation_type == abi::kMappedReadOnly ? t.data : nullptr;
    model.tensors.push_back(
        {t.name ? t.name : "", t.type, list(t.dims), list(t.dims_signature), data, t.bytes, {}});
    if (t.sparsity) model.tensors.back().sparse = sparse_format(*t.sparsity);
  }
  abi::IntArray* plan = nullptr;
  require(context.get_execution_plan(&context, &plan) == abi::kOk, "cannot read the execution plan");
  for (const int index : *plan) {
    abi::Node* node = nullptr;
    abi::Registration* registration = nullptr;
    require(context.get_node(&context, index, &node, &registration) == abi::kOk, "cannot read operator ",
            index);
    model.operators.push_back(
        {index, registration->builtin_code, list(node->inputs), list(node->outputs), node->builtin_data});
  }
  return model;
}

}  // namespace tfsparse
