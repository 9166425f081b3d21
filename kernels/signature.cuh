// Compiled after an artifact's source. It lets the compiler, not a guess from a name, say what each kernel takes.
// Written in C++14, which is what CUDA 11.4 compiles by default.
#include <type_traits>

struct __half;
struct __nv_bfloat16;

namespace kernelseal {

template <class T>
__host__ __device__ constexpr unsigned char sort() {
    return std::is_pointer<T>::value                           ? 'p'
           : std::is_same<T, bool>::value                      ? 'b'
           : std::is_same<T, __half>::value                    ? 'h'
           : std::is_same<T, __nv_bfloat16>::value             ? 'B'
           : std::is_same<T, float>::value                     ? 'f'
           : std::is_same<T, double>::value                    ? 'd'
           : std::is_unsigned<T>::value                        ? 'u'
           : std::is_signed<T>::value || std::is_enum<T>::value ? 'i'
                                                               : '?';
}

struct Parameter {
    unsigned char sort, size, pointee;
};

// The first entry is never zero, which keeps the variable in an initialised section.
template <int Count>
struct Signature {
    Parameter start, parameters[Count + 1];
};

template <class... T>
__host__ __device__ constexpr Signature<sizeof...(T)> signature(void (*)(T...)) {
    return {{'s', 0, 0},
            {{sort<T>(), static_cast<unsigned char>(sizeof(T)),
              sort<typename std::remove_cv<typename std::remove_pointer<T>::type>::type>()}...}};
}

}  // namespace kernelseal

#define KERNELSEAL_ENTRY(index, ...)                                                   \
    extern "C" {                                                                       \
    __device__ void* kernelseal_entry_##index = (void*)(__VA_ARGS__);                  \
    __device__ auto kernelseal_signature_##index =                                     \
        kernelseal::signature(static_cast<decltype(+(__VA_ARGS__))>(nullptr));         \
    }
