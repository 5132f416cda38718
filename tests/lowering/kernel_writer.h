#pragma once

// The dice and the text of a random kernel. random_kernel.cpp decides what it computes.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tests/lowering/random_kernel.h"

namespace tilescope::writing {

using fmt::format;
using Strings = std::vector<std::string>;
using Extents = std::vector<int>;

constexpr int blocks = 2;

/// Between steps, a tile is wholly set, to integers from -6 to 6.
struct RandomTile {
    std::string name;
    std::string scope;
    std::string type;
    Extents shape;
    std::string storage;  // its base's name, or its own
};

inline std::string joined(const Strings& parts) {
    return format("{}", fmt::join(parts, ", "));
}

inline std::string tupleOf(const Extents& shape) {
    return format("({},)", fmt::join(shape, ", "));
}

class KernelWriter {
protected:
    explicit KernelWriter(std::uint64_t seed) : m_engine(seed) {}

    int below(std::size_t limit) { return static_cast<int>(m_engine() % limit); }
    bool oneIn(int count) { return below(count) == 0; }

    template <typename T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    std::string fresh(std::string_view prefix) { return format("{}{}", prefix, m_names++); }
    void line(const std::string& text) {
        write(text);
        separate();
    }

    void nested(const std::string& header, const std::function<void()>& body) {
        const bool together = header.find("range(") != header.npos || header.find("pipelined(") != header.npos ||
                              header.starts_with("if threads");
        const bool outer = std::exchange(m_together, m_together && together);
        write(header + ":");
        ++m_depth;
        body();
        --m_depth;
        m_together = outer;
        separate();
    }

    /// With `mayAnnotate`, the loop sometimes has a layout. One that writes a fragment would have to agree with it.
    void parallel(const Extents& shape, const std::function<void(const Strings&)>& body, bool mayAnnotate = false) {
        Strings vars;
        std::generate_n(std::back_inserter(vars), shape.size(), [&] { return fresh("i"); });
        nested(format("for {} in parallel({}{})", joined(vars), fmt::join(shape, ", "),
                      mayAnnotate && oneIn(4) ? annotation(false, shape) : ""),
               [&] { body(vars); });
    }

    RandomTile declare(const std::string& scope, const std::string& type, const Extents& shape) {
        const std::string name = fresh(scope.substr(0, 1));
        m_declarations += format("    {} = {}({}, {}{})\n", name, scope, type, tupleOf(shape),
                                 oneIn(10) ? annotation(scope == "shared", shape) : "");
        return {name, scope, type, shape, name};
    }

    /// A new tensor with a tile of `shape` for each block, and sometimes a ragged edge or a run-time size.
    std::string tensor(std::string_view prefix, const std::string& type, const Extents& shape) {
        Strings extents{std::to_string(blocks)};
        for (const int extent : shape) {
            const int actual = std::max(1, extent + (oneIn(3) ? pick({-8, -3, -1, 1, 8}) : 0));
            extents.push_back(std::to_string(actual));
            if (oneIn(8)) {
                extents.back() = fresh("n");
                m_params += format("{} = size(int32)\n", extents.back());
                m_kernel.sizes[extents.back()] = actual;
            }
        }
        const std::string name = fresh(prefix);
        m_params += format("{} = tensor({}, ({}){})\n", name, type, joined(extents),
                           oneIn(8) ? format(", safe_value={}(3)", type) : "");
        return name;
    }

    /// A layout as a user might state it: padded or column-major in memory, or on any threads with any replicas.
    std::string annotation(bool inMemory, const Extents& shape) {
        Strings dims(shape.size());
        const bool columnMajor = oneIn(2);
        int stride = 1;
        int registers = 1;
        for (std::size_t i = 0; i < shape.size(); ++i) {
            const std::size_t dim = columnMajor ? i : shape.size() - 1 - i;
            if (inMemory) {
                dims[dim] = format("[offset({}, {})]", shape[dim], stride);
                stride = stride * shape[dim] + pick({0, 1, 8});
                continue;
            }
            const int threads = std::min({shape[dim], m_threads / stride, pick({3, 4, 8, 32})});
            const int steps = (shape[dim] + threads - 1) / threads;
            const std::string onThreads = format("thread({}, {})", threads, stride);
            const std::string inRegisters = format("register({}, {})", steps, registers);
            dims[dim] =
                oneIn(2) ? format("[{}, {}]", onThreads, inRegisters) : format("[{}, {}]", inRegisters, onThreads);
            stride *= threads;
            registers *= steps;
        }
        if (!inMemory && oneIn(2)) {
            dims.push_back(format("replica[thread({}, {})]", m_threads / stride, stride));
        }
        return format(", layout=({},)", joined(dims));
    }

    RandomKernel finish() {
        m_kernel.text = format(
            "module(name=\"random\", arch=\"{}\")\n{}\n"
            "@kernel(grid=({}, 1, 1), threads={}, implicit_ordering={:d}, implicit_guards=1)\ndef main(bx, by, bz, "
            "tid):\n{}{}",
            oneIn(2) ? "sm_80" : "sm_90a", m_params, blocks, m_threads, !m_ownBarriers, m_declarations, m_body);
        return m_kernel;
    }

    int m_threads = 0;
    std::string m_declarations;

private:
    void write(const std::string& text) { m_body += format("{:{}}{}\n", "", 4 * m_depth, text); }

    void separate() {
        if (m_ownBarriers && m_together) {
            write("sync_threads()");
        }
    }

    std::mt19937_64 m_engine;
    bool m_ownBarriers = oneIn(5);  // the kernel switches automatic barriers off
    bool m_together = true;         // all threads of the role are here
    int m_names = 0;
    int m_depth = 1;
    std::string m_params;
    std::string m_body;
    RandomKernel m_kernel;
};

}  // namespace tilescope::writing
