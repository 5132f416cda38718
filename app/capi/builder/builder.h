#pragma once

// Records a function statement by statement, as a front end walks it, and gives the source snapshot.

#include <unordered_set>

#include "app/capi/builder/annotations.h"
#include "app/capi/builder/encodings.h"
#include "core/arith/analyzer.h"

namespace tilescope::frontend {

/// `start:stop`, where either may be null, or with `isSlice` unset the single index `start`.
struct Subscript {
    Expr start;
    Expr stop;
    bool isSlice = false;
};

struct Launch {
    Exprs grid;
    Shape threads;  // up to three extents, x first
};

class Builder {
public:
    /// With `tileRules`, the function follows TileLang: ordering and guards are implicit, negative indices wrap,
    /// and a condition on the thread makes a role. Without, it describes one thread and nothing is added.
    Builder(std::string name, bool tileRules);

    void moveTo(const SourceSpan& span) { m_origin.span = span; }
    const Origin& origin() const { return m_origin; }
    const Analyzer& analyzer() const { return m_analyzer; }

    /// The element or the box of `buffer` that the subscripts name.
    Expr access(const Buffer& buffer, const std::vector<Subscript>& subscripts) const;

    /// A global buffer lives for one call. All but local buffers live as long as their kernel.
    Buffer allocate(BufferNode node, Attrs attrs = {});

    /// `node` over the storage of `base`, `byteOffset` after the first element of `base`.
    Buffer view(BufferNode node, const Buffer& base, const Expr& byteOffset);

    /// Names something that this builder declared, unless it has been named before.
    void adoptName(const Var& var, const std::string& name);
    void adoptName(const Buffer& buffer, const std::string& name);

    /// What stands for `value` from here on. Constants and variables stand for themselves.
    Expr bind(const std::string& name, const Expr& value);
    void store(const Expr& target, const Expr& value);
    void call(Op op, Exprs args, Attrs attrs = {});
    void emit(Stmt stmt);

    // Each of these opens a block, which takes the statements that follow until close().

    const Kernel& openKernel(const Launch& launch);
    Expr openLoop(LoopKind kind, Expr start, const Expr& stop, Expr step, Attrs attrs,
                  LayoutRef layout = nullptr);  // gives the loop's value
    std::vector<Var> openParallel(const Exprs& extents, LayoutRef layout = nullptr);
    void openWhile();
    void openIf(const Expr& condition);
    void openRole(ThreadRange threads);

    /// The statements since openWhile are those that computed `condition`.
    void setLoopCondition(const Expr& condition);
    void openElse();
    void close();

    /// Closes an If whose branches computed these two values, and gives the one that is chosen.
    Expr closeChoice(const Expr& then, const Expr& otherwise);

    KernelAnnotations& annotations();

    /// `buffer`, of the encoding's wide type, stands for one of the encoded type.
    void encode(const Buffer& buffer, const Encoding& encoding) { m_encodings.add(buffer, encoding); }

    /// Keeps the open kernel's guards whatever the options say: something that we generated relies on them.
    void requireGuards();

    /// `options` are the module's, plus [disable_guards; disable_ordering].
    Module finish(std::vector<Param> arguments, const Attrs& options) const;

private:
    struct Frame {
        StmtNode node;
        bool inElse = false;

        Block& block() { return inElse ? node.orElse : node.body; }
    };

    void open(StmtNode node);
    void closeKernel(Block body);

    // These wait for adoptName. The name that they are given stays if none comes.
    Var declareVar(std::string fallback, DType type = DType::Int32);
    Buffer declareBuffer(BufferNode node);

    Block& blockFor(Scope scope);
    Expr wrapIndex(const Expr& index, const Expr& extent) const;
    Expr bindVector(const std::string& name, const Expr& value, const Var& lane);
    void requireKernel(std::string_view what) const;

    Module m_module;  // its parameters are the scratch tensors
    bool m_tileRules;
    Origin m_origin;
    Analyzer m_analyzer;
    std::vector<Frame> m_frames{1};  // the first holds what precedes every kernel's own statements
    std::int64_t m_statements = 0;

    std::optional<Kernel> m_kernel;
    std::size_t m_kernelFrame = 0;
    KernelAnnotations m_annotations;
    std::unordered_set<std::size_t> m_guardedKernels;

    Encodings m_encodings;
    std::unordered_set<Var> m_unnamedVars;
    std::unordered_set<Buffer> m_unnamedBuffers;
    std::unordered_map<Buffer, Expr> m_viewOffsets;
};

}  // namespace tilescope::frontend
