// Appended to every kernel's source. The compiler describes the kernel's parameters in a table that the
// host reads from the loaded module, so typedefs, macros and templates cannot make the two disagree.
// signature.py reads this layout.

struct __half;
struct __nv_bfloat16;

namespace gpukit_signature {

enum Passing { END, VALUE, READS, WRITES };

struct Parameter {
    int passing;
    int kind;  // NumPy's letter for the value or the pointee; 'V' when it has none
    int size;  // 0 for a pointee of kind 'V', which may be void or incomplete
};

template <class T> struct Number { static constexpr int kind = 'V', size = 0; };
template <class T> struct Number<const T> : Number<T> {};
template <class T> struct Number<volatile T> : Number<T> {};
template <class T> struct Number<const volatile T> : Number<T> {};
template <int KIND, int SIZE> struct Is { static constexpr int kind = KIND, size = SIZE; };
template <> struct Number<bool> : Is<'b', 1> {};
template <> struct Number<char> : Is<'i', 1> {};
template <> struct Number<signed char> : Is<'i', 1> {};
template <> struct Number<short> : Is<'i', 2> {};
template <> struct Number<int> : Is<'i', 4> {};
template <> struct Number<long> : Is<'i', sizeof(long)> {};
template <> struct Number<long long> : Is<'i', 8> {};
template <> struct Number<unsigned char> : Is<'u', 1> {};
template <> struct Number<unsigned short> : Is<'u', 2> {};
template <> struct Number<unsigned> : Is<'u', 4> {};
template <> struct Number<unsigned long> : Is<'u', sizeof(long)> {};
template <> struct Number<unsigned long long> : Is<'u', 8> {};
template <> struct Number<__half> : Is<'f', 2> {};
template <> struct Number<__nv_bfloat16> : Is<'E', 2> {};
template <> struct Number<float> : Is<'f', 4> {};
template <> struct Number<double> : Is<'f', 8> {};

template <class T> struct Describe {
    static constexpr int passing = VALUE, kind = Number<T>::kind, size = sizeof(T);
};
template <class T> struct Describe<T*> : Number<T> { static constexpr int passing = WRITES; };
template <class T> struct Describe<const T*> : Number<T> { static constexpr int passing = READS; };

// For the fields of a Struct. The KIND of a pointer is 'P'.
template <class T, int KIND, int SIZE>
constexpr bool has_type = sizeof(T) == SIZE && (Describe<T>::passing == VALUE ? Describe<T>::kind : 'P') == KIND;

template <class Function> struct Table;
template <class... T> struct Table<void(T...)> {
    Parameter parameters[sizeof...(T) + 1] = {{Describe<T>::passing, Describe<T>::kind, Describe<T>::size}...};
};

}  // namespace gpukit_signature
