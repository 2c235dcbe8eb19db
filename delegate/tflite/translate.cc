#include "tflite/translate.h"

#include <algorithm>
#include <cmath>

namespace tfsparse {
namespace {

Activation activation_of(abi::Fused fused) {
  switch (fused) {
    case abi::kFusedNone:
      return {};
    case abi::kFusedRelu:
      return {0, INFINITY};
    case abi::kFusedReluN1To1:
      return {-1, 1};
    case abi::kFusedRelu6:
      return {0, 6};
  }
  fail("its fused activation is not a kind of ReLU; use ReLU or ReLU6");
}

void require_float32(const ModelTensor& tensor) {
  if (tensor.type == abi::kInt8 || tensor.type == abi::kUInt8 || tensor.type == abi::kInt16)
    fail("it is quantized (", tensor.type == abi::kInt16 ? "int16" : "int8",
         "); export the model in float32 or fp16");
  require(tensor.type == abi::kFloat32, "its tensors are not float32; cast to float32 before it");
}

std::vector<int> list_of(const abi::AxesParams& axes) {
  return {axes.values, axes.values + std::clamp(axes.count, 0, 8)};
}

// The filter of a grouped convolution, with zeros for the channels of the other groups.
std::shared_ptr<const Constant> ungrouped(const Constant& filter, int channels) {
  Shape shape = filter.shape();
  const int depth = std::exchange(shape[3], channels), groups = channels / depth,
            taps = filter.columns() / depth;
  require(channels % depth == 0 && filter.rows() % groups == 0, "its groups do not divide its channels");
  struct Owner {
    std::vector<float> values;
    std::optional<Constant> constant;
  };
  const auto owner = std::make_shared<Owner>(Owner{std::vector<float>(elements(shape)), {}});
  const std::vector<float> weights = filter.dense();
  for (int tap = 0; tap < filter.rows() * taps; ++tap) {
    const int group = tap / taps / (filter.rows() / groups);
    std::copy_n(&weights[tap * depth], depth, &owner->values[tap * channels + group * depth]);
  }
  return {owner, &owner->constant.emplace(shape, owner->values.data(), owner->values.size())};
}

Node with_numbers(Node node, std::vector<int> numbers) {
  node.numbers = std::move(numbers);
  return node;
}

}  // namespace

template <class Params>
const Params& Translator::params() const {
  require(op_->params, "it has no options");
  return *static_cast<const Params*>(op_->params);
}

int Translator::operand(size_t position) const {
  return position < op_->inputs.size() ? op_->inputs[position] : abi::kOmitted;
}

// The graph's tensor for an operand. One that nothing here has made is a constant or an input.
int Translator::input(size_t position) {
  const int index = operand(position);
  const ModelTensor& tensor = operands_.tensor(index);
  require_float32(tensor);
  if (const auto known = ours_.find(index); known != ours_.end()) return known->second;
  const auto constant = operands_.floats(index);
  const int id = ours_[index] =
      region_.graph.add_tensor({constant ? constant->shape() : tensor.shape, constant});
  if (!constant) {
    region_.graph.inputs.push_back(id);
    region_.inputs.push_back(index);
  }
  return id;
}

int Translator::emit(Node node) {
  node.source = op_->index;
  return region_.graph.add_node(std::move(node));
}

Node Translator::node(Kind kind) { return make_node(kind, {input(0)}); }

Node Translator::activation(float low, float high, Curve curve) {
  Node n = node(Kind::kActivate);
  n.activation = {low, high, curve};
  return n;
}

Node Translator::binary(BinaryOp op) {
  Node n = make_node(Kind::kBinary, {input(0), input(1)});
  n.binary = op;
  if (op != BinaryOp::kPrelu && op_->params) n.activation = activation_of(params<abi::Fused>());
  return n;
}

Node Translator::leaky_relu() {
  Node n = node(Kind::kBinary);
  n.binary = BinaryOp::kPrelu;
  n.inputs.push_back(
      region_.graph.add_tensor({{}, std::make_shared<Constant>(Shape{}, &params<float>(), 1)}));
  return n;
}

Node Translator::windowed(Kind kind, const abi::Strides& strides, abi::Fused fused) {
  require(strides.padding == abi::kSame || strides.padding == abi::kValid, "its padding is unknown");
  Node n = node(kind);
  n.same_padding = strides.padding == abi::kSame;
  n.y.stride = strides.y;
  n.x.stride = strides.x;
  n.activation = activation_of(fused);
  return n;
}

Node Translator::with_weights(Node n) {
  require_float32(operands_.tensor(operand(1)));
  n.filter = operands_.floats(operand(1));
  require(n.filter != nullptr, "its filter is not a float32 or fp16 constant; freeze the weights");
  if (operand(2) != abi::kOmitted) {
    n.bias = operands_.floats(operand(2));
    require(n.bias != nullptr, "its bias is not a float32 or fp16 constant; freeze the weights");
  }
  return n;
}

template <class Params>
Node Translator::convolution(Kind kind) {
  const Params& p = params<Params>();
  Node n = with_weights(windowed(kind, p.strides, p.activation));
  const Shape &in = operands_.tensor(operand(0)).shape, &filter = n.filter->shape();
  require(filter.size() == 4, "its filter has shape ", filter);
  if (const auto gate = gates_.find(op_->index); gate != gates_.end()) n.sigma = gate->second;
  if (kind == Kind::kConv && in.size() == 4 && in[3] > filter[3]) {
    // The stock kernel is the faster, but it has no gate.
    require(n.sigma.has_value(),
            "grouped convolutions are not supported; use one group, or a depthwise convolution");
    n.filter = ungrouped(*n.filter, in[3]);
  }
  n.y.dilation = p.dilation_y;
  n.x.dilation = p.dilation_x;
  return n;
}

Node Translator::fully_connected() {
  const auto& p = params<abi::FullyConnectedParams>();
  Node n = with_weights(node(Kind::kConv));
  require(p.weights_format == 0 && n.filter->shape().size() == 2,
          "its weights are not a plain matrix; convert the model again with the defaults");
  n.activation = activation_of(p.activation);
  if (!p.keep_dims)
    n.inputs = {emit(with_numbers(node(Kind::kReshape), {kInferredLength, n.filter->columns()}))};
  return n;
}

Node Translator::pool(Kind kind) {
  const auto& p = params<abi::PoolParams>();
  Node n = windowed(kind, p.strides, p.activation);
  n.y.size = p.height;
  n.x.size = p.width;
  return n;
}

Node Translator::mean() {
  Node n = node(Kind::kMean);
  std::vector<int> axes = operands_.integers(operand(1));
  for (int& axis : axes) axis += axis < 0 ? 4 : 0;
  std::sort(axes.begin(), axes.end());
  require(operands_.tensor(operand(0)).shape.size() == 4 && axes == std::vector{1, 2},
          "it is not a mean over height and width; use global average pooling");
  return params<bool>() ? n : with_numbers(make_node(Kind::kSqueeze, {emit(n)}), axes);
}

Node Translator::concatenation() {
  const auto& p = params<abi::ConcatenationParams>();
  require(p.activation == abi::kFusedNone, "it has a fused activation; apply that to each input instead");
  Node n = with_numbers(node(Kind::kConcat), {p.axis});
  for (size_t i = 1; i < op_->inputs.size(); ++i) n.inputs.push_back(input(i));
  return n;
}

Node Translator::resize(bool nearest) {
  Node n = with_numbers(node(Kind::kResize), operands_.integers(operand(1)));
  require(n.numbers.size() == 2, "its size is not a height and a width");
  n.nearest = nearest;
  n.align_corners = params<abi::ResizeParams>().align_corners;
  n.half_pixel_centers = params<abi::ResizeParams>().half_pixel_centers;
  return n;
}

Node Translator::reshape() {
  const bool from_tensor = operand(1) != abi::kOmitted && operands_.tensor(operand(1)).shape.size() == 1;
  return with_numbers(node(Kind::kReshape), from_tensor ? operands_.reshape_target(operand(1), operand(0))
                                                        : list_of(params<abi::AxesParams>()));
}

Node Translator::translate() {
  switch (op_->code) {
    case abi::kConv2d:
      return convolution<abi::ConvParams>(Kind::kConv);
    case abi::kDepthwiseConv2d:
      return convolution<abi::DepthwiseParams>(Kind::kDepthwise);
    case abi::kFullyConnected:
      return fully_connected();
    case abi::kMaxPool2d:
      return pool(Kind::kMaxPool);
    case abi::kAveragePool2d:
      return pool(Kind::kAveragePool);
    case abi::kMean:
      return mean();
    case abi::kAdd:
      return binary(BinaryOp::kAdd);
    case abi::kSub:
      return binary(BinaryOp::kSub);
    case abi::kMul:
      return binary(BinaryOp::kMul);
    case abi::kDiv:
      return binary(BinaryOp::kDiv);
    case abi::kPrelu:
      return binary(BinaryOp::kPrelu);
    case abi::kLeakyRelu:
      return leaky_relu();
    case abi::kRelu:
      return activation(0, INFINITY);
    case abi::kRelu6:
      return activation(0, 6);
    case abi::kReluN1To1:
      return activation(-1, 1);
    case abi::kRelu0To1:
      return activation(0, 1);
    case abi::kHardSwish:
      return activation(-INFINITY, INFINITY, Curve::kHardSwish);
    case abi::kLogistic:
      return activation(-INFINITY, INFINITY, Curve::kSigmoid);
    case abi::kPad: {
      const Node n = with_numbers(node(Kind::kPad), operands_.integers(operand(1)));
      require(n.numbers.size() == 8 && !n.numbers[0] && !n.numbers[1],
              "it pads other axes than height, width and channels; pad only those");
      return n;
    }
    case abi::kConcatenation:
      return concatenation();
    case abi::kResizeBilinear:
      return resize(false);
    case abi::kResizeNearestNeighbor:
      return resize(true);
    case abi::kDepthToSpace:
      return with_numbers(node(Kind::kDepthToSpace), {params<int>()});
    case abi::kReshape:
      return reshape();
    case abi::kSqueeze:
      return with_numbers(node(Kind::kSqueeze), list_of(params<abi::AxesParams>()));
    case abi::kSoftmax: {
      Node n = node(Kind::kSoftmax);
      n.beta = params<float>();
      return n;
    }
  }
  fail("there is no kernel for this operator; replace it, or move it to the start or end of the model");
}

void Translator::add(const Operator& op) {
  op_ = &op;
  Node n = translate();
  require(op.outputs.size() == 1, "it has ", op.outputs.size(), " outputs");
  require_float32(operands_.tensor(op.outputs[0]));
  ours_[op.outputs[0]] = emit(std::move(n));
}

Region Translator::finish(const std::vector<int>& wanted) && {
  for (const int index : wanted) {
    const auto known = ours_.find(index);
    if (known == ours_.end() || region_.graph.tensors[known->second].constant) continue;
    region_.graph.outputs.push_back(known->second);
    region_.outputs.push_back(index);
  }
  return std::move(region_);
}

}  // namespace tfsparse
