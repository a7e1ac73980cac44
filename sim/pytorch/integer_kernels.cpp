// Gives PyTorch's small integer tensors their true values on the simulated GPU, where no kernel
// runs: models compute shapes and indices in them. Each operator still runs as usual, and so
// allocates as usual; it is then repeated on the CPU and the result written over its output.
// An integer result that depends on large or floating-point tensors (argmax, say) becomes zero,
// unless those floats were just computed from integers, as in `ceil(lengths / 200).long()`.
#define NDEBUG // as in PyTorch's own build: RecordFunction's layout depends on it
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_unique2.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unique_consecutive.h>
#include <ATen/record_function.h>
#include <deque>
#include <torch/library.h>

namespace
{

constexpr int64_t most_elements = 1 << 20, most_floats = 1024;

// Quantised weights are such matrices, and a mixture of experts repacks thousands of them. So are
// some engines' tables of pages, which is why an engine has to ask for this.
bool is_skipped_matrix(const at::Tensor &tensor)
{
    static const bool skips = getenv("SIM_SKIP_MATRICES");
    return skips && (tensor.scalar_type() == at::kInt || tensor.scalar_type() == at::kByte) &&
           tensor.numel() > 1 << 16 && tensor.dim() > 1 && tensor.size(-1) >= 32 &&
           tensor.size(-2) >= 32;
}

bool is_small_integer(const at::Tensor &tensor)
{
    return at::isIntegralType(tensor.scalar_type(), true) && tensor.numel() <= most_elements &&
           !is_skipped_matrix(tensor);
}

// The last floating-point results that have true values. This keeps no tensor's memory.
thread_local std::deque<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>>
    quotients;

bool is_true(const at::Tensor &tensor)
{
    for (const auto &quotient : quotients)
        if (quotient._unsafe_get_target() == tensor.unsafeGetTensorImpl())
            return true;
    return is_small_integer(tensor);
}

bool divides_or_rounds(const c10::OperatorHandle &op)
{
    for (const char *name : {"aten::div", "aten::ceil", "aten::floor", "aten::round"})
        if (op.schema().name() == name)
            return true;
    return false;
}

// Fake, meta and batched tensors have no memory to look at.
bool has_memory(const at::Tensor &tensor)
{
    return !tensor.key_set().has(c10::DispatchKey::Python) &&
           !tensor.key_set().has(c10::DispatchKey::FuncTorchBatched);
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
        if (tensor.is_cuda() ? !is_true(tensor) : tensor.numel() > most_elements)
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
    for (const c10::IValue &input : inputs)
        if (input.isTensor() && !has_memory(input.toTensor()))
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
    auto *call = static_cast<Call *>(context);
    std::optional<torch::jit::Stack> results;
    const auto &outputs = function.outputs();
    for (size_t i = 0; i < outputs.size(); i++) {
        if (!outputs[i].isTensor())
            continue;
        const at::Tensor &output = outputs[i].toTensor();
        if (!output.defined() || !output.is_cuda() || !has_memory(output))
            continue;
        bool is_quotient = output.is_floating_point() && output.numel() <= most_floats &&
                           call->repeatable && call->op && divides_or_rounds(*call->op);
        if (!is_quotient && !is_small_integer(output))
            continue;
        if (!results)
            results = call->repeat();
        if (i >= results->size()) {
            host_view(output).zero_();
            continue;
        }
        host_view(output).copy_((*results)[i].toTensor());
        if (is_quotient)
            quotients.emplace_front(output.getIntrusivePtr());
        if (quotients.size() > 4)
            quotients.pop_back();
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
