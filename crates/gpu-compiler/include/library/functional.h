// The operators of <functional>, as objects.
#ifndef __GPU_FUNCTIONAL_H
#define __GPU_FUNCTIONAL_H
#include <type_traits>
#include <utility>
#define __GPU_CONSTANT __host__ __device__ constexpr

// With no type, as in `plus<>`, each takes any operands.
#define __GPU_BINARY_OBJECT(name, _Result, op) \
    template <class _T = void> struct name { \
        __GPU_CONSTANT _Result operator()(const _T& a, const _T& b) const { return a op b; } \
    }; \
    template <> struct name<void> { \
        template <class _A, class _B> __GPU_CONSTANT auto operator()(const _A& a, const _B& b) const { return a op b; } \
    };
#define __GPU_UNARY_OBJECT(name, _Result, op) \
    template <class _T = void> struct name { \
        __GPU_CONSTANT _Result operator()(const _T& a) const { return op a; } \
    }; \
    template <> struct name<void> { \
        template <class _A> __GPU_CONSTANT auto operator()(const _A& a) const { return op a; } \
    };

namespace std {
__GPU_BINARY_OBJECT(plus, _T, +)
__GPU_BINARY_OBJECT(minus, _T, -)
__GPU_BINARY_OBJECT(multiplies, _T, *)
__GPU_BINARY_OBJECT(divides, _T, /)
__GPU_BINARY_OBJECT(modulus, _T, %)
__GPU_BINARY_OBJECT(bit_and, _T, &)
__GPU_BINARY_OBJECT(bit_or, _T, |)
__GPU_BINARY_OBJECT(bit_xor, _T, ^)
__GPU_BINARY_OBJECT(equal_to, bool, ==)
__GPU_BINARY_OBJECT(not_equal_to, bool, !=)
__GPU_BINARY_OBJECT(less, bool, <)
__GPU_BINARY_OBJECT(less_equal, bool, <=)
__GPU_BINARY_OBJECT(greater, bool, >)
__GPU_BINARY_OBJECT(greater_equal, bool, >=)
__GPU_BINARY_OBJECT(logical_and, bool, &&)
__GPU_BINARY_OBJECT(logical_or, bool, ||)
__GPU_UNARY_OBJECT(negate, _T, -)
__GPU_UNARY_OBJECT(bit_not, _T, ~)
__GPU_UNARY_OBJECT(logical_not, bool, !)
}
#endif
