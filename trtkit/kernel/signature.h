// Lets the compiler describe a kernel's parameters, so that Python can convert and check arguments.
struct __nv_bfloat16;

namespace trtkit {

// A type as NumPy names it: a kind and a size. 'V' is anything else, such as a struct or a vector.
template <class T, bool = __is_enum(T)> struct Element {
    static constexpr int kind = 'V', size = sizeof(T);
};
template <class T> struct Element<T, true> { static constexpr int kind = 'i', size = sizeof(T); };

#define TRTKIT_ELEMENT(T, KIND, SIZE) \
    template <> struct Element<T> { static constexpr int kind = KIND, size = SIZE; };
#define TRTKIT_INTEGER(T) \
    TRTKIT_ELEMENT(signed T, 'i', sizeof(T)) TRTKIT_ELEMENT(unsigned T, 'u', sizeof(T))
TRTKIT_INTEGER(char) TRTKIT_INTEGER(short) TRTKIT_INTEGER(int)
TRTKIT_INTEGER(long) TRTKIT_INTEGER(long long)
TRTKIT_ELEMENT(__half, 'f', 2) TRTKIT_ELEMENT(float, 'f', 4) TRTKIT_ELEMENT(double, 'f', 8)
TRTKIT_ELEMENT(__nv_bfloat16, 'E', 2) TRTKIT_ELEMENT(bool, 'b', 1) TRTKIT_ELEMENT(void, 'V', 1)

// A parameter is a value, or a pointer that may be written through, or one that is only read.
template <class T> struct Parameter : Element<T> { static constexpr int access = 'v'; };
template <class T> struct Parameter<T*> : Element<T> { static constexpr int access = 'w'; };
template <class T> struct Parameter<const T*> : Element<T> { static constexpr int access = 'r'; };

// Python finds this in the compiled file by its tag, with no need to load the code.
struct Signature {
    char tag[20];
    int number, count;
    struct { int access, kind, size, alignment; } parameters[64];
};

// Of several functions with one name, this picks the one that returns nothing.
template <class... P> auto void_function(void (*function)(P...)) -> decltype(function);

template <int NUMBER, class Kernel> struct Describe;
template <int NUMBER, class... P> struct Describe<NUMBER, void (*)(P...)> {
    static constexpr Signature value = {
        "trtkit signature", NUMBER, sizeof...(P),
        {{Parameter<P>::access, Parameter<P>::kind, Parameter<P>::size, alignof(P)}...}};
};
template <int NUMBER, class... P>
struct Describe<NUMBER, void (*)(P...) noexcept> : Describe<NUMBER, void (*)(P...)> {};

}  // namespace trtkit
