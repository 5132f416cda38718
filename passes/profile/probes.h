#pragma once

// Clock probes that cost a warp next to nothing. A probe only reads the clock into a register. Where the warp has time
// to spare, a watched thread appends what it holds to its stream in global memory, as one batch.

#include "passes/profile/sites.h"

namespace tilescope::profile {

/// Where a probe is in its batch. Its fields are 0 if the thread did not come by.
struct ProbeFields {
    int site = 0;
    int clockWord = -1;    // the clock's low 32 bits. A mark that closely follows a probe shares that one's
    int operandHalf = -1;  // 16 bits that tell its barrier or slot from the others
};

/// Words of 32 bits, of which the first half holds the batch's index plus one.
struct Batch {
    static constexpr int wordsPerStore = 4;

    std::vector<ProbeFields> probes;
    int words = 0;  // whole stores
};

struct Probes {
    /// The sites, of which the last is the thread's end. After them come the marks: arrivals, and the first of the
    /// loads that complete together. They lie within sites and take no time of their own.
    SiteTable table;
    int firstMark = 0;
    std::vector<Batch> batches;
};

struct ProbeStream {
    Buffer words;
    Buffer cursor;   // a local index into `words`
    int stride = 0;  // from one store of a thread to its next; the threads' streams are interleaved
};

/// The body of `kernel`, a last snapshot, with its probes and the stores of their batches. Fills `probes`.
Block probedBody(const Module& module, const Kernel& kernel, const ProbeStream& stream, Probes& probes);

/// `body` with `ending` where those threads end or return. It goes inside the last roles, since code after them would
/// keep a producer's idle lanes alive, which slows its loop.
Block endingWith(const Block& body, const Block& ending, const std::vector<Watched>& threads);

}  // namespace tilescope::profile
