#include "codegen/cpu/compiled_module.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>

#include "codegen/cpu/kernel_emitter.h"

namespace tilescope::cpu {
namespace {

void require(llvm::Error error) {
    if (error) {
        fail("internal", {}, "the simulator's JIT failed: {}", llvm::toString(std::move(error)));
    }
}

template <typename T>
T require(llvm::Expected<T> result) {
    require(result.takeError());
    return std::move(*result);
}

std::unique_ptr<llvm::orc::LLJIT> makeJit() {
    static const llvm::orc::JITTargetMachineBuilder host = [] {
        llvm::InitializeNativeTarget();
        llvm::InitializeNativeTargetAsmPrinter();
        auto builder = require(llvm::orc::JITTargetMachineBuilder::detectHost());
        // The code is glue between calls into the machine, so optimising it costs more than it saves.
        builder.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
        return builder;
    }();
    return require(llvm::orc::LLJITBuilder()
                       .setJITTargetMachineBuilder(host)
                       .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                       .create());
}

std::string symbolOf(std::size_t kernel) {
    return fmt::format("kernel{}", kernel);
}

}  // namespace

CompiledModule::CompiledModule(Module module, Instrumentation instrumentation)
    : m_module(std::move(module)), m_jit(makeJit()) {
    auto context = std::make_unique<llvm::LLVMContext>();
    context->setDiscardValueNames(true);
    auto code = std::make_unique<llvm::Module>("simulator", *context);
    code->setDataLayout(m_jit->getDataLayout());
    Module single = m_module;
    for (const Kernel& kernel : m_module.kernels) {
        single.kernels = {kernel};
        const std::string symbol = symbolOf(m_programs.size());
        emitKernel({m_module, kernel, m_uses.emplace_back(paramUses(single)), instrumentation}, *code, symbol,
                   m_programs.emplace_back());
    }
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(*code, &stream)) {
        fail("internal", {}, "the simulator made invalid code: {}", problems);
    }
    require(m_jit->addIRModule({std::move(code), std::move(context)}));
    for (std::size_t kernel = 0; kernel < m_programs.size(); ++kernel) {
        m_programs[kernel].entry = require(m_jit->lookup(symbolOf(kernel))).toPtr<machine::Entry>();
    }
}

CompiledModule::~CompiledModule() = default;

}  // namespace tilescope::cpu
