#pragma once

// A function that can pause, on a stack that someone else owns.

#include <boost/context/fiber.hpp>
#include <functional>
#include <span>

#ifdef TILESCOPE_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace tilescope::machine {

class Fiber {
public:
    Fiber() = default;
    Fiber(Fiber&&) = default;  // only before it starts

    /// Unwinds a body that has paused.
    ~Fiber() {
        if (m_body) {
            const Excursion excursion(m_stack);
            m_body = {};
        }
    }

    void prepare(std::span<std::byte> stack, std::function<void()> function) {
        m_stack = {stack.data(), stack.size()};
        m_function = std::move(function);
    }

    /// Runs the function until it yields or returns.
    void resume() {
        if (!m_body) {
            create();
        }
        const Excursion excursion(m_stack);
        m_body = std::move(m_body).resume();
    }

    /// From within the function.
    void yield() {
        const Excursion excursion(m_callerStack);
        m_caller = std::move(m_caller).resume();
    }

private:
    struct Stack {
        const void* bottom = nullptr;
        std::size_t size = 0;

        void deallocate(boost::context::stack_context& /*stack*/) const noexcept {}
    };

    // AddressSanitizer has to be told of each change of stack. An Excursion goes to the other and comes back; a Stay
    // is the fiber's whole life.
#ifdef TILESCOPE_ASAN
    struct Excursion {
        explicit Excursion(Stack& to) : other(to) { __sanitizer_start_switch_fiber(&saved, to.bottom, to.size); }
        ~Excursion() { __sanitizer_finish_switch_fiber(saved, &other.bottom, &other.size); }

        Stack& other;
        void* saved = nullptr;
    };

    struct Stay {
        explicit Stay(Stack& from) : other(from) { __sanitizer_finish_switch_fiber(nullptr, &from.bottom, &from.size); }
        ~Stay() {
            __asan_handle_no_return();  // the outermost frames never return, and the stack is used again
            __sanitizer_start_switch_fiber(nullptr, other.bottom, other.size);
        }

        Stack& other;
    };
#else
    struct Excursion {
        explicit Excursion(Stack& /*other*/) {}
    };
    using Stay = Excursion;
#endif

    void create() {
        void* top = static_cast<std::byte*>(const_cast<void*>(m_stack.bottom)) + m_stack.size;
        m_body = {std::allocator_arg, boost::context::preallocated(top, m_stack.size, {}), Stack{},
                  [this](boost::context::fiber&& caller) {
                      const Stay stay(m_callerStack);
                      m_caller = std::move(caller);
                      m_function();
                      return std::move(m_caller);
                  }};
    }

    std::function<void()> m_function;
    Stack m_stack;
    Stack m_callerStack;
    boost::context::fiber m_body;
    boost::context::fiber m_caller;
};

}  // namespace tilescope::machine
