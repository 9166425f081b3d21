// The `main` of a compiled reference: PROGRAM CALLS RESULTS. It follows the reference's own source.
//
// CALLS holds doubles. For each argument of each call: its role, its count of elements, and the elements, unless it
// is only an output. RESULTS receives the elements of every output, in that order.

namespace kernelseal {

enum Role { scalar, input, output, in_place };

[[noreturn]] static void fail(const char* why) {
    std::fprintf(stderr, "%s\n", why);
    std::exit(1);
}

struct Stored {
    Role role;
    std::vector<double> values;

    Stored(std::FILE* calls, bool wants_buffer) {
        double head[2];
        if (std::fread(head, sizeof(double), 2, calls) != 2) fail("the calls end too soon");
        role = Role(int(head[0]));
        if (wants_buffer && role == scalar) fail("`args` gives a scalar where the function takes a pointer");
        if (!wants_buffer && role != scalar) fail("`args` gives a buffer where the function takes a scalar");
        values.resize(std::size_t(head[1]));
        if (role != output && std::fread(values.data(), sizeof(double), values.size(), calls) != values.size())
            fail("the calls end too soon");
    }
};

template <class T>
struct Argument {
    T value;

    explicit Argument(std::FILE* calls) : value(T(Stored(calls, false).values[0])) {}
    T get() { return value; }
    void save(std::FILE*) {}
};

template <class T>
struct Argument<T*> {
    using Element = typename std::remove_cv<T>::type;
    static_assert(KERNELSEAL_NARROW || !std::is_same<Element, float>::value,
                  "a reference works in float64: take double* for every float buffer, whatever its type");
    Stored stored;
    std::vector<Element> elements;

    explicit Argument(std::FILE* calls) : stored(calls, true), elements(stored.values.begin(), stored.values.end()) {}
    T* get() { return elements.data(); }
    void save(std::FILE* results) {
        if (stored.role == input) return;
        stored.values.assign(elements.begin(), elements.end());
        std::fwrite(stored.values.data(), sizeof(double), stored.values.size(), results);
    }
};

template <class Result, class... Parameters>
void call(Result (*function)(Parameters...), std::FILE* calls, std::FILE* results) {
    static_assert(sizeof...(Parameters) == KERNELSEAL_ARGUMENTS,
                  "the function takes another count of arguments than the oracle's `args` gives");
    // Braces read the arguments from left to right.
    std::tuple<Argument<Parameters>...> arguments{Argument<Parameters>(calls)...};
    std::apply([&](auto&... each) { function(each.get()...), (each.save(results), ...); }, arguments);
}

}  // namespace kernelseal

int main(int count, char** paths) {
    std::FILE* calls = count == 3 ? std::fopen(paths[1], "rb") : nullptr;
    std::FILE* results = calls ? std::fopen(paths[2], "wb") : nullptr;
    if (!results) kernelseal::fail("cannot open the calls or the results");
    for (int next; (next = std::fgetc(calls)) != EOF;) {
        std::ungetc(next, calls);
        kernelseal::call(&KERNELSEAL_FUNCTION, calls, results);
    }
    return std::fclose(results) != 0;
}
