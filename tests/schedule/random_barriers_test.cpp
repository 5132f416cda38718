// Random per-thread code on shared memory must give the same values, with no race, once its barriers are explicit.

#include <random>

#include "tests/schedule/support.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

class ThreadCodeWriter {
public:
    explicit ThreadCodeWriter(unsigned seed) : m_random(seed) {}

    std::string kernel() {
        line(1, "x = local(uint32, ())");
        line(1, "x = X[tid]");
        for (const char* name : {"S", "T"}) {
            line(1, fmt::format("{} = shared(uint32, (256,))", name));
            line(1, fmt::format("fill({}, uint32(3))", name));
        }
        line(1, "V = shared(uint32, (128,), base=T, offset=256)");
        block(1, {.role = {0, 128}});
        block(1, {.role = {0, 128}});
        line(1, "Y[bx, tid] = x + S[255 - tid] + T[tid]");
        return m_text;
    }

private:
    struct Place {
        ThreadRange role;
        bool divergent = false;
        bool mayJump = false;
    };

    int pick(int count) { return static_cast<int>(m_random() % count); }
    std::string any(const std::vector<std::string>& choices) { return choices[pick(static_cast<int>(choices.size()))]; }
    void line(int depth, const std::string& text) { m_text += "\n" + std::string(4 * depth, ' ') + text; }

    /// No two threads get the same one, so a statement never races with itself.
    std::string ownElement() {
        return any({"S[tid]", "S[127 - tid]", "S[tid + 128]", "S[tid * 2]", "T[tid]", "T[tid + 128]", "T[tid ^ 33]",
                    "V[tid]"});
    }

    void block(int depth, const Place& place) {
        for (int count = 1 + pick(3); count > 0; --count) {
            if (depth < 4 && pick(3) == 0) {
                control(depth, place);
            } else {
                access(depth);
            }
        }
    }

    void access(int depth) {
        switch (pick(6)) {
            case 0:
            case 1: line(depth, ownElement() + " = x"); break;
            case 2:
                line(depth,
                     fmt::format("atomic({}, x, kind=\"{}\")", any({"S[tid % 4]", "T[70]"}), any({"add", "max"})));
                break;
            default: line(depth, "x = x * uint32(3) + " + (pick(4) == 0 ? any({"S[0]", "T[70]"}) : ownElement()));
        }
    }

    void control(int depth, Place place) {
        const int kind = pick(5);
        if (kind == 0) {
            line(depth, fmt::format("for k in range({}):", any({"2", "bx"})));
            place.mayJump = !place.divergent;
        } else if (kind == 1 && place.mayJump) {
            line(depth, "if " + any({"k == 1", "S[0] % uint32(2) == uint32(0)"}) + ":");
            line(depth + 1, any({"break", "continue"}));
            return;
        } else if (kind == 2 && !place.divergent && place.role.size() == 128) {
            const int cut = std::stoi(any({"1", "20", "32", "48", "64"}));
            place = {.role = pick(2) == 0 ? ThreadRange{0, cut} : ThreadRange{cut, 128}};
            line(depth, fmt::format("if threads({}, {}):", place.role.begin, place.role.end));
        } else if (kind == 3) {
            line(depth, "if " + any({"tid < 70", "tid % 3 == 0", "x % uint32(2) == uint32(0)"}) + ":");
            place = {.role = place.role, .divergent = true};
        } else {
            line(depth, "if " + any({"bx == 1", "T[70] % uint32(2) == uint32(1)"}) + ":");
            block(depth + 1, place);
            line(depth, "else:");
        }
        block(depth + 1, place);
    }

    std::mt19937 m_random;
    std::string m_text;
};

TEST(RandomThreadCode, KeepsItsValuesWithExplicitBarriers) {
    for (const unsigned seed : randomSeeds(20)) {
        const std::string body = ThreadCodeWriter(seed).kernel();
        SCOPED_TRACE(fmt::format("seed {}{}", seed, body));
        lowerAndCheck(parseKernel({.options = ", outputs=[1]",
                                   .params = "X = tensor(uint32, (128,))\nY = tensor(uint32, (3, 128))",
                                   .grid = "3, 1, 1",
                                   .body = body}));
    }
}

}  // namespace
}  // namespace tilescope
