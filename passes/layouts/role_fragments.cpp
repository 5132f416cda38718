#include "passes/layouts/role_fragments.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

using Roles = std::vector<ThreadRange>;

bool overlap(ThreadRange a, ThreadRange b) {
    return a.begin < b.end && b.begin < a.end;
}

bool isFillOf(const Stmt& stmt, const Buffer& storage) {
    return isCall(stmt, Op::Fill) && storageOf(stmt->args[0]->buffer) == storage;
}

/// For each fragment, the roles that do more than fill it, with those that overlap merged.
void findUsers(const Block& block, ThreadRange role, std::unordered_map<Buffer, Roles>& users) {
    for (const Stmt& stmt : block) {
        for (const Access& access : ownAccesses(stmt)) {
            const Buffer storage = storageOf(access.buffer());
            if (storage->scope != Scope::Fragment || isFillOf(stmt, storage)) {
                continue;
            }
            ThreadRange merged = role;
            std::erase_if(users[storage], [&](ThreadRange known) {
                if (overlap(known, role)) {
                    merged = {std::min(merged.begin, known.begin), std::max(merged.end, known.end)};
                }
                return overlap(known, role);
            });
            users[storage].push_back(merged);
        }
        findUsers(stmt->body, roleOf(stmt).value_or(role), users);
        findUsers(stmt->orElse, role, users);
    }
}

class Separator {
public:
    Separator(Buffer storage, Roles roles)
        : m_storage(std::move(storage)), m_roles(std::move(roles)), m_copies(m_roles.size()) {}

    Block rewrite(const Block& block, ThreadRange role) {
        Block out;
        for (const Stmt& stmt : block) {
            const auto isHere = [&](ThreadRange user) { return overlap(user, role); };
            if (stmt->buffer && storageOf(stmt->buffer) == m_storage) {
                declareCopies(stmt, out);
            } else if (isFillOf(stmt, m_storage)) {
                for (std::size_t user = 0; user < m_roles.size(); ++user) {
                    append(out, isHere(m_roles[user]) ? replaceBuffers({stmt}, m_copies[user]) : Block{});
                }
            } else {
                const auto user = std::ranges::find_if(m_roles, isHere);
                Stmt header = withBodies(stmt, {}, {});
                header = user == m_roles.end() ? header : replaceBuffers({header}, m_copies[user - m_roles.begin()])[0];
                Block body = rewrite(stmt->body, roleOf(stmt).value_or(role));
                out.push_back(withBodies(header, std::move(body), rewrite(stmt->orElse, role)));
            }
        }
        return out;
    }

private:
    void declareCopies(const Stmt& alloc, Block& out) {
        for (std::size_t user = 0; user < m_roles.size(); ++user) {
            BufferNode node = *alloc->buffer;
            node.name += user == 0 ? "" : "_" + std::to_string(user);
            node.base = node.base ? m_copies[user].at(node.base) : nullptr;
            StmtNode copy = *alloc;
            copy.buffer = m_copies[user][alloc->buffer] = makeBuffer(std::move(node));
            out.push_back(makeStmt(std::move(copy)));
        }
    }

    Buffer m_storage;
    Roles m_roles;
    std::vector<BufferMap> m_copies;  // for each role, of the fragment and its views
};

}  // namespace

Kernel separateFragmentsByRole(const Kernel& kernel) {
    const ThreadRange all{0, kernel.threads};
    std::unordered_map<Buffer, Roles> users;
    findUsers(kernel.body, all, users);
    Kernel result = kernel;
    for (const auto& [storage, roles] : users) {
        if (roles.size() > 1) {
            result.body = Separator(storage, roles).rewrite(result.body, all);
        }
    }
    return result;
}

}  // namespace tilescope
