#include "codegen/cuda/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "codegen/cuda/helpers.h"
#include "core/ir/math.h"

namespace tilescope::cuda {
namespace {

constexpr std::string_view reservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype"
    " default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int"
    " long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch"
    " template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq"
    // What generated code calls, beyond the helpers and the functions of math.h.
    " threadIdx blockIdx blockDim gridDim warpSize min max fmin fminf fmax fmaxf fabs fabsf atomicAdd atomicMin"
    " atomicMax atomicAnd atomicOr atomicXor convert_pair"
    // Macros of the headers that nvcc includes by itself.
    " assert errno linux unix offsetof stdin stdout stderr math_errhandling NULL EOF BUFSIZ NAN INFINITY"
    " MAXFLOAT CHAR_BIT WORD_BIT LONG_BIT BYTE_ORDER BIG_ENDIAN LITTLE_ENDIAN NZERO PIPE_BUF MAX_INPUT FD_SETSIZE"
    " M_E M_El BOOL_WIDTH CHAR_WIDTH SCHAR_WIDTH UCHAR_WIDTH SHRT_WIDTH USHRT_WIDTH INT_WIDTH UINT_WIDTH"
    " LONG_WIDTH ULONG_WIDTH LLONG_WIDTH ULLONG_WIDTH CLOCKS_PER_SEC L_ctermid L_cuserid L_tmpnam P_tmpdir MAX_CANON"
    " NFDBITS PDP_ENDIAN TIMER_ABSTIME TIME_UTC WCONTINUED WEXITED WNOHANG WNOWAIT WSTOPPED WUNTRACED ";

/// Of the functions that instructions.cpp writes, and of more macros.
constexpr std::string_view reservedPrefixes[] = {
    "ldmatrix_x", "stmatrix_x", "mma_m",    "wgmma_m",  "tma_load_", "tma_store_", "tc_mma_",
    "tc_store_x", "tc_load_x",  "cuda",     "CUDA",     "CU_",       "FP_",        "CLOCK_",
    "ADJ_",       "EXIT_",      "HUGE_VAL", "MATH_ERR", "MOD_",      "NL_",        "PTHREAD_",
    "RENAME_",    "SEEK_",      "SNAN",     "STA_",     "M_Ef",      "M_PI",       "M_1_PI",
    "M_2_PI",     "M_2_SQRTPI", "M_LN",     "M_LOG",    "M_SQRT"};

bool isLimitMacro(std::string_view name) {
    return (name.ends_with("_MAX") || name.ends_with("_MIN")) &&
           std::ranges::none_of(name, [](char character) { return character >= 'a' && character <= 'z'; });
}

bool isReserved(std::string_view name) {
    return reservedWords.find(fmt::format(" {} ", name)) != std::string_view::npos || Helpers::isSection(name) ||
           findMathFunction(name) != nullptr ||
           (name.ends_with('f') && findMathFunction(name.substr(0, name.size() - 1)) != nullptr) ||
           isLimitMacro(name) ||
           std::ranges::any_of(reservedPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

/// Takes one UTF-8 sequence from the front of `text`.
std::uint32_t takeCodePoint(std::string_view& text) {
    const auto first = static_cast<std::uint8_t>(text.front());
    const std::size_t length = std::clamp<std::size_t>(std::countl_one(first), 1, text.size());
    std::uint32_t code = length == 1 ? first : first & 0x7f >> length;
    for (const char next : text.substr(1, length - 1)) {
        code = code << 6 | (next & 0x3f);
    }
    text.remove_prefix(length);
    return code;
}

}  // namespace

bool isNameCharacter(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           (character >= '0' && character <= '9') || character == '_';
}

std::string safeName(std::string_view name) {
    std::string safe;
    while (!name.empty()) {
        const std::uint32_t code = takeCodePoint(name);
        if (code >= 128) {
            safe += fmt::format("u{:04x}", code);
        } else {
            safe += isNameCharacter(static_cast<char>(code)) ? static_cast<char>(code) : '_';
        }
    }
    // Names that begin with an underscore and a capital, or with two, belong to the compiler.
    const bool compilers = safe.size() > 1 && safe[0] == '_' && (safe[1] == '_' || (safe[1] >= 'A' && safe[1] <= 'Z'));
    if (safe.empty() || compilers || (safe[0] >= '0' && safe[0] <= '9')) {
        safe.insert(0, "v");
    }
    return isReserved(safe) ? safe + "_" : safe;
}

std::string stringLiteral(std::string_view text) {
    std::string literal = "\"";
    for (const char character : text) {
        const auto code = static_cast<std::uint8_t>(character);
        if (character == '\n') {
            literal += "\\n";
        } else if (character == '"' || character == '\\' || (character == '?' && literal.back() == '?')) {
            literal += {'\\', character};
        } else if (code < ' ' || code > '~') {
            literal += fmt::format("\\{:03o}", code);
        } else {
            literal += character;
        }
    }
    return literal + '"';
}

std::string_view typeName(DType type) {
    switch (type) {
        case DType::Int32: return "int";
        case DType::Float32: return "float";
        case DType::Float64: return "double";
        case DType::MBarrier: return "mbarrier";
        case DType::TensorMap: return "TensorMap";
        default: return nameOf(type);
    }
}

}  // namespace tilescope::cuda
