// Compares the simulator with the hardware. Without a GPU, the programs are still assembled, and simulated against
// the digests that an H100 gave.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>

#include "codegen/cpu/simulator.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/element.h"
#include "core/launch/launcher.h"
#include "tests/cuda/programs.h"

namespace tilescope::conformance {
namespace {

Programs allPrograms() {
    Programs programs;
    addScalarPrograms(programs);
    addMatrixPrograms(programs);
    addCopyPrograms(programs);
    return programs;
}

/// Infinity counts as next to the largest value, and subnormals have the spacing of about the least normal value.
bool areClose(DType type, double actual, double expected, double tolerance) {
    const double largest = largestFinite(type);
    actual = std::clamp(actual, -largest, largest);
    expected = std::clamp(expected, -largest, largest);
    return std::abs(actual - expected) <= tolerance * std::max(std::abs(expected), 4 / largest);
}

/// The tensors of one run of a program.
class Tensors {
public:
    Tensors(const Module& module, Inputs inputs) : m_module(module) {
        int position = 0;
        for (const Param& param : module.params) {
            const Buffer& buffer = param.buffer;
            const std::int64_t count = product(shapeOf(buffer));
            m_bytes.push_back(buffer->name.starts_with("out") ? std::vector<std::byte>(count * bytesOf(buffer->type))
                                                              : makeInput(inputs, buffer->type, count, position++));
            m_arguments.emplace_back(
                TensorRef{m_bytes.back().data(), buffer->type, shapeOf(buffer), *asShape(stridesOf(buffer))});
        }
    }

    void simulate() {
        const SimulationResult result = Simulator(m_module).run(m_arguments);
        EXPECT_TRUE(result.complete);
        for (const Diagnostic& finding : result.findings) {
            ADD_FAILURE() << toString(finding);
        }
    }

    void runOn(const Gpu& gpu) {
        const CudaSource source = emitCuda(m_module);
        const CudaBinary binary = compileCuda(m_module, source);
        const GpuScope scope(gpu);
        std::vector<GpuHandle> memory;
        std::vector<void*> addresses;
        for (const std::vector<std::byte>& bytes : m_bytes) {
            addresses.push_back(memory.emplace_back(allocateOnGpu(std::ssize(bytes), "operand")).get());
            copyToGpu(addresses.back(), bytes.data(), std::ssize(bytes));
        }
        const Launcher launcher(gpu, m_module, source.kernelNames, binary.cubin, binary.ptx);
        launcher.launch(bindCall(m_module, m_arguments, gpu.smCount), addresses, nullptr);
        waitFor(nullptr, 5);
        for (std::size_t i = 0; i < addresses.size(); ++i) {
            copyFromGpu(m_bytes[i].data(), addresses[i], std::ssize(m_bytes[i]));
        }
    }

    /// FNV-1a of all values.
    std::string digest() const {
        std::uint64_t hash = 0xcbf29ce484222325;
        for (std::size_t tensor = 0; tensor < m_bytes.size(); ++tensor) {
            for (std::size_t i = 0; i < sizeOf(tensor); ++i) {
                hash = (hash ^ canonicalBits(tensor, i)) * 0x100000001b3;
                hash ^= hash >> 32;
            }
        }
        return fmt::format("{:016x}", hash);
    }

    void expectSameAs(const Tensors& hardware, double tolerance) const {
        for (std::size_t tensor = 0; tensor < m_bytes.size(); ++tensor) {
            std::vector<std::string> differences;
            for (std::size_t i = 0; i < sizeOf(tensor); ++i) {
                const double expected = hardware.value(tensor, i);
                const bool close = tolerance > 0 && areClose(typeOf(tensor), value(tensor, i), expected, tolerance);
                if (!close && canonicalBits(tensor, i) != hardware.canonicalBits(tensor, i)) {
                    differences.push_back(
                        fmt::format("[{}] is {} simulated and {} on the GPU", i, value(tensor, i), expected));
                }
            }
            const std::size_t count = differences.size();
            differences.resize(std::min<std::size_t>(count, 4));
            EXPECT_EQ(count, 0) << fmt::format("{}: {}", m_module.params[tensor].buffer->name,
                                               fmt::join(differences, "; "));
        }
    }

private:
    DType typeOf(std::size_t tensor) const { return m_module.params[tensor].buffer->type; }
    std::size_t sizeOf(std::size_t tensor) const { return m_bytes[tensor].size() / bytesOf(typeOf(tensor)); }
    const std::byte* at(std::size_t tensor, std::size_t i) const {
        return &m_bytes[tensor][i * bytesOf(typeOf(tensor))];
    }
    double value(std::size_t tensor, std::size_t i) const { return readElement(typeOf(tensor), at(tensor, i)); }

    /// All NaNs count as one value, and so do both zeros.
    std::uint64_t canonicalBits(std::size_t tensor, std::size_t i) const {
        if (isFloat(typeOf(tensor))) {
            const double number = value(tensor, i);
            return std::isnan(number) ? ~std::uint64_t{0} : std::bit_cast<std::uint64_t>(number + 0.0);
        }
        std::uint64_t bits = 0;
        std::memcpy(&bits, at(tensor, i), bytesOf(typeOf(tensor)));
        return bits;
    }

    const Module& m_module;
    std::vector<std::vector<std::byte>> m_bytes;
    std::vector<Argument> m_arguments;
};

/// Empty if there is none.
std::string recordedDigest(const std::string& program) {
    std::ifstream file(TILESCOPE_SOURCE_DIR "/tests/cuda/h100_digests.txt");
    for (std::string word; file >> word;) {
        if (word == program && file >> word) {
            return word;
        }
    }
    return "";
}

class Conformance : public testing::TestWithParam<Program> {
protected:
    const Program& m_program = GetParam();
    const Module m_module = m_program.module();
};

TEST_P(Conformance, Assembles) {
    const CudaBinary binary = compileCuda(m_module, emitCuda(m_module));
    for (const Diagnostic& warning : binary.warnings) {
        ADD_FAILURE() << toString(warning);
    }
    for (const KernelResources& kernel : binary.kernels) {
        EXPECT_GT(kernel.registers, 4) << kernel.name;  // which is what an empty kernel takes
    }
}

TEST_P(Conformance, Simulates) {
    Tensors simulated(m_module, m_program.inputs);
    const std::string before = simulated.digest();
    simulated.simulate();
    const std::string after = simulated.digest();
    EXPECT_NE(after, before);
    if (m_program.tolerance == 0 && m_program.arch != Arch::Sm100a) {
        EXPECT_EQ(after, recordedDigest(m_program.name)) << "AgreesWithTheGpu prints the line for h100_digests.txt";
    }
}

TEST_P(Conformance, AgreesWithTheGpu) {
    const Gpu* gpu = findGpu();
    if (gpu == nullptr || !gpu->canRun(m_program.arch)) {
        GTEST_SKIP() << "no GPU here runs " << targetOf(m_program.arch).name;
    }
    Tensors hardware(m_module, m_program.inputs);
    hardware.runOn(*gpu);
    if (m_program.tolerance == 0) {
        fmt::print("digest {} {}\n", m_program.name, hardware.digest());
    }
    Tensors simulated(m_module, m_program.inputs);
    simulated.simulate();
    simulated.expectSameAs(hardware, m_program.tolerance);
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(allPrograms()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tilescope::conformance
