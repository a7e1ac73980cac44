// Gives PyTorch's small integer tensors their true values on the simulated GPU, where no kernel
// runs: models compute shapes and indices in them. Each operator still runs as usual, and so
// allocates as usual; it is then repeated on the CPU and the result written over its output.
// An integer result that depends on large or floating-point tensors (argmax, say) becomes zero.
#define NDEBUG // as in PyTorch's own build: RecordFunction's layout depends on it
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_unique2.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unique_consecutive.h>
#include <ATen/record_function.h>
#include <torch/library.h>

namespace
{

constexpr int64_t most_elements = 1 << 20;

bool is_small_integer(const at::Tensor &tensor)
{
    return at::isIntegralType(tensor.scalar_type(), true) && tensor.numel() <= most_elements;
}

// Simulated device memory is host memory. The view does not keep the tensor alive.
at::Tensor host_view(const at::Tensor &tensor)
{
    return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                         at::TensorOptions(tensor.dtype()));
}

struct Call : at::ObserverContext {
    std::optional<c10::OperatorHandle> op;
    torch::jit::Stack arguments;
    bool repeatable = true;

    at::Tensor on_host(const at::Tensor &tensor, bool written)
    {
        if (!tensor.defined())
            return tensor;
        if (tensor.is_cuda() ? !is_small_integer(tensor) : tensor.numel() > most_elements)
            repeatable = false;
        if (!repeatable)
            return {};
        at::Tensor view = tensor.is_cuda() ? host_view(tensor) : tensor;
        return written ? view.clone() : view;
    }

    c10::IValue on_host(const c10::IValue &value, bool written)
    {
        if (value.isTensor())
            return on_host(value.toTensor(), written);
        if (value.isDevice())
            return c10::Device(at::kCPU);
        if (!value.isList())
            return value;
        c10::impl::GenericList list(value.toList().elementType());
        for (const c10::IValue &element : value.toListRef())
            list.push_back(on_host(element, written));
        return list;
    }

    // Returns the outputs, or none if the CPU cannot give them.
    torch::jit::Stack repeat()
    {
        try {
            if (repeatable) {
                op->callBoxed(arguments);
                return arguments;
            }
        } catch (const c10::Error &) {
        }
        return {};
    }
};

// Views and `empty` run no kernel; nor does an operator that only changes a tensor's shape.
bool computes(const c10::FunctionSchema &schema)
{
    for (const c10::Argument &result : schema.returns())
        if (result.alias_info() && !result.alias_info()->isWrite())
            return false;
    for (const char *word : {"empty", "resize", "set_", "squeeze", "_unsafe_view", "as_strided"})
        if (schema.name().find(word) != std::string::npos)
            return false;
    return true;
}

std::unique_ptr<at::ObserverContext> before(const at::RecordFunction &function)
{
    at::DisableRecordFunctionGuard quiet;
    auto name = function.operator_name();
    auto call = std::make_unique<Call>();
    if (name)
        call->op = c10::Dispatcher::singleton().findSchema(*name);
    if (call->op && name->name == "aten::empty") { // a Triton kernel would fill it, with token ids
        call->repeatable = false;
        return call;
    }
    if (!call->op || !computes(call->op->schema()))
        return nullptr;
    const auto &parameters = call->op->schema().arguments();
    auto inputs = function.inputs();
    call->repeatable = inputs.size() == parameters.size();
    for (const c10::IValue &input : inputs) // fake and meta tensors have no memory to look at
        if (input.isTensor() && input.toTensor().key_set().has(c10::DispatchKey::Python))
            return nullptr;
    for (size_t i = 0; call->repeatable && i < inputs.size(); i++) {
        const c10::AliasInfo *alias = parameters[i].alias_info();
        call->arguments.push_back(call->on_host(inputs[i], alias && alias->isWrite()));
    }
    return call;
}

void after(const at::RecordFunction &function, at::ObserverContext *context)
{
    if (!context)
        return;
    at::DisableRecordFunctionGuard quiet;
    std::optional<torch::jit::Stack> results;
    const auto &outputs = function.outputs();
    for (size_t i = 0; i < outputs.size(); i++) {
        if (!outputs[i].isTensor())
            continue;
        const at::Tensor &output = outputs[i].toTensor();
        if (!output.defined() || !output.is_cuda() || !is_small_integer(output) ||
            output.key_set().has(c10::DispatchKey::Python))
            continue;
        if (!results)
            results = static_cast<Call *>(context)->repeat();
        if (i < results->size())
            host_view(output).copy_((*results)[i].toTensor());
        else
            host_view(output).zero_();
    }
}

// The real one reads its output's length back from a kernel, too early for `after` to help.
// A large mask that only repeats a small one (by `expand`) still gets the true length.
at::Tensor nonzero(const at::Tensor &tensor)
{
    if (is_small_integer(tensor))
        return host_view(tensor).nonzero().to(tensor.device());
    at::Tensor distinct = tensor;
    for (int64_t dimension = 0; dimension < tensor.dim(); dimension++)
        if (tensor.stride(dimension) == 0)
            distinct = distinct.narrow(dimension, 0, 1);
    int64_t length = 0;
    if (is_small_integer(distinct) && distinct.numel())
        length = host_view(distinct).nonzero().size(0) * (tensor.numel() / distinct.numel());
    return tensor.new_empty({length, tensor.dim()}, at::kLong);
}

// Its length, too, comes from a kernel. Qwen2.5-VL finds its attention windows with it.
std::tuple<at::Tensor, at::Tensor, at::Tensor>
unique_consecutive(const at::Tensor &tensor, bool inverse, bool counts, std::optional<int64_t> dim)
{
    auto [values, places, lengths] =
        at::unique_consecutive(host_view(tensor), inverse, counts, dim);
    return {values.to(tensor.device()), places.to(tensor.device()), lengths.to(tensor.device())};
}

// InternVL finds its image token with this one.
std::tuple<at::Tensor, at::Tensor, at::Tensor> unique(const at::Tensor &tensor, bool sorted,
                                                      bool inverse, bool counts)
{
    auto [values, places, lengths] = at::_unique2(host_view(tensor), sorted, inverse, counts);
    return {values.to(tensor.device()), places.to(tensor.device()), lengths.to(tensor.device())};
}

struct Silence : c10::WarningHandler {
    void process(const c10::Warning &) override
    {
    }
};

__attribute__((constructor)) void install()
{
    at::addGlobalCallback(at::RecordFunctionCallback(before, after)
                              .needsInputs(true)
                              .needsOutputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
    Silence silence; // replacing a kernel draws a warning
    c10::WarningUtils::WarningHandlerGuard guard(&silence);
    auto *library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA,
                                       __FILE__, __LINE__);
    library->impl("nonzero", nonzero);
    library->impl("unique_consecutive", unique_consecutive);
    library->impl("_unique2", unique);
}

} // namespace
