#pragma once

// The spellings that the printer and the parser share.

#include <span>

#include "core/ir/stmt.h"

namespace tilescope::syntax {

/// A printed module starts with this and the version. Text without such a line is of version 1.
inline constexpr std::string_view versionComment = "# tile format ";
inline constexpr int version = 1;

/// Python's levels, loosest first.
enum class Precedence : std::uint8_t {
    Select,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Unary,
    Atom,
};

inline Precedence tighter(Precedence level) {
    return static_cast<Precedence>(static_cast<int>(level) + 1);
}

struct Spelling {
    ExprKind kind;
    std::string_view text;
    Precedence level = Precedence::Atom;  // Atom: written as a call
};

inline constexpr Spelling spellings[] = {
    {ExprKind::Add, "+", Precedence::Sum},
    {ExprKind::Sub, "-", Precedence::Sum},
    {ExprKind::Mul, "*", Precedence::Product},
    {ExprKind::Div, "/", Precedence::Product},
    {ExprKind::FloorDiv, "//", Precedence::Product},
    {ExprKind::FloorMod, "%", Precedence::Product},
    {ExprKind::TruncDiv, "truncdiv"},
    {ExprKind::TruncMod, "truncmod"},
    {ExprKind::Min, "min"},
    {ExprKind::Max, "max"},
    {ExprKind::BitAnd, "&", Precedence::BitAnd},
    {ExprKind::BitOr, "|", Precedence::BitOr},
    {ExprKind::BitXor, "^", Precedence::BitXor},
    {ExprKind::Shl, "<<", Precedence::Shift},
    {ExprKind::Shr, ">>", Precedence::Shift},
    {ExprKind::Eq, "==", Precedence::Compare},
    {ExprKind::Ne, "!=", Precedence::Compare},
    {ExprKind::Lt, "<", Precedence::Compare},
    {ExprKind::Le, "<=", Precedence::Compare},
    {ExprKind::Gt, ">", Precedence::Compare},
    {ExprKind::Ge, ">=", Precedence::Compare},
    {ExprKind::And, "and", Precedence::And},
    {ExprKind::Or, "or", Precedence::Or},
    {ExprKind::Neg, "-", Precedence::Unary},
    {ExprKind::Not, "not", Precedence::Not},
    {ExprKind::BitNot, "~", Precedence::Unary},
    {ExprKind::ShuffleIndex, "shuffle"},
    {ExprKind::ShuffleUp, "shuffle_up"},
    {ExprKind::ShuffleDown, "shuffle_down"},
    {ExprKind::ShuffleXor, "shuffle_xor"},
    {ExprKind::Ballot, "ballot"},
    {ExprKind::VoteAny, "vote_any"},
    {ExprKind::VoteAll, "vote_all"},
    {ExprKind::ActiveMask, "active_mask"},
    {ExprKind::InThreads, "threads"},
    {ExprKind::GridDim, "grid_dim"},
    {ExprKind::SmCount, "sm_count"},
    {ExprKind::SmId, "sm_id"},
    {ExprKind::Clock, "clock"},
    {ExprKind::GlobalTimer, "global_timer"},
    {ExprKind::SharedAddress, "shared_address"},
    {ExprKind::MatrixDescriptor, "matrix_descriptor"},
};

// In the order of LoopKind, and of Scope.
inline constexpr std::string_view loopNames[] = {"range", "unrolled", "vectorized", "pipelined", "parallel"};
inline constexpr std::string_view allocatorNames[] = {"tensor", "shared", "fragment", "local", "tmem"};

inline constexpr std::string_view keywords[] = {"and", "break", "continue", "def", "elif", "else",   "False", "for",
                                                "if",  "in",    "not",      "or",  "pass", "return", "True",  "while"};

/// Letters, digits, the underscore, and the bytes of any character beyond ASCII.
inline bool isNameCharacter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           static_cast<unsigned char>(c) >= 0x80;
}

}  // namespace tilescope::syntax
