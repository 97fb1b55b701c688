// Mutates good inputs and takes each through all that an exported program does with one, except the compiled function.
// Arguments: SECONDS SEED CULPRIT PLAN INPUT...
#include <sanitizer/common_interface_defs.h>

#include <chrono>
#include <fstream>
#include <random>
#include <sstream>

// As one unit, which compiles several times as fast.
#include "host/arguments.cpp"
#include "host/array_text.cpp"
#include "host/checksum.cpp"
#include "host/formats.cpp"
#include "host/json.cpp"
#include "host/load.cpp"
#include "host/plan.cpp"
#include "host/reading.cpp"
#include "host/text.cpp"
#include "host/values.cpp"
#include "host/writing.cpp"
#include "runtime/large_blocks.cpp"
#include "runtime/spilled_blocks.cpp"
#include "runtime/pool.cpp"

using namespace lantern::host;

namespace {

std::mt19937_64 randomness;
std::string current;
const char* culprit;

const char* const numbers[] = {"0",
                               "1",
                               "2",
                               "3",
                               "-1",
                               "8",
                               "64",
                               "65",
                               "1e999",
                               "0.5",
                               "4294967296",
                               "4611686018427387904",
                               "9223372036854775807",
                               "18446744073709551616",
                               "340282366920938463463374607431768211456"};
const char* const words[] = {"null", "true",  "array", "list",      "tuple",     "dict",   "record",  "module", "none",
                             "str",  "float", "int",   "scalar",    "generator", "stream", "same_as", "items",  "keys",
                             "Tree", "Bush",  "left",  "left.left", "right",     "BOOL",   "F16",     "F32",    "F64",
                             "I64",  "U64",   "rows",  "tree",      "u0000",     ""};

std::size_t below(std::size_t limit) { return randomness() % std::max<std::size_t>(limit, 1); }

// The start and length of the first run of these characters from some place on.
std::pair<std::size_t, std::size_t> some_run(const std::string& text, const char* characters) {
    const std::size_t inside = std::min(text.find_first_of(characters, below(text.size())), text.size());
    const std::size_t start = inside < text.size() ? text.find_last_not_of(characters, inside) + 1 : inside;
    return {start, std::min(text.find_first_not_of(characters, start), text.size()) - start};
}

void mutate(std::string& text) {
    const char *digits = "0123456789", *letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
    const auto [number, number_length] = some_run(text, digits);
    const auto [word, word_length] = some_run(text, letters);
    const auto [other, other_length] = some_run(text, letters);
    const std::size_t at = below(text.size());
    switch (below(9)) {
        case 0:
            text.replace(number, number_length, numbers[below(std::size(numbers))]);
            break;
        case 1:
        case 2:
            text.replace(number, number_length, std::to_string(below(40)));
            break;
        case 3:
            text.replace(word, word_length, words[below(std::size(words))]);
            break;
        case 4:
            text.replace(word, word_length, text.substr(other, other_length));
            break;
        case 5:
            text.erase(at, below(30));
            break;
        case 6:
            text.insert(at, text.substr(below(text.size()), below(80)));
            break;
        case 7:
            text.insert(at, below(8) ? 1 : 5000, "[]{}\",:.\\"[below(9)]);
            break;
        default:
            text.replace(at, 1, 1, char(randomness()));
    }
}

// Most mutations keep the file's outer shape, so that they reach what lies behind the first checks.
std::string mutant(const std::string& good) {
    const std::size_t end = 8 + read_as<std::uint64_t>(good.data());
    std::string header = good.substr(8, end - 8), whole(8, 0);
    for (std::size_t count = 1 + below(3) * below(2); count > 0; --count) mutate(header);
    write_as<std::uint64_t>(whole.data(), header.size());
    whole += header + good.substr(end);
    if (!below(20)) mutate(whole);
    return below(40) ? whole : whole.substr(0, below(whole.size()));
}

void save_culprit() { std::ofstream(culprit, std::ios::binary) << current; }

// What is read must also survive being written and read again.
bool is_accepted(const Plan& plan, const std::string& good) {
    static lantern::Pool pool;
    Arena arena;
    std::string written;
    try {
        const std::vector<char> exact(current.begin(), current.end());  // with nothing readable after its end
        const std::vector<File> files{read_file(arena, good), read_file(arena, {exact.data(), exact.size()})};
        require_known_names(plan, "result", files[1]);
        Value* arguments = gather_arguments(arena, plan, files);
        pool.reset();
        const Loader loader(arena, pool, plan, arguments, true);
        Serialised(Description(*arguments)).write([&](const char* data, std::size_t size) {
            written.append(data, size);
        });
    } catch (const Failure&) {
        return false;
    }
    read_file(arena, written);
    return true;
}

std::string contents_of(const char* path) {
    std::stringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
}

}  // namespace

int main(int count, char** arguments) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(std::stod(arguments[1]));
    randomness.seed(std::stoul(arguments[2]));
    culprit = arguments[3];
    __sanitizer_set_death_callback(save_culprit);
    std::set_terminate([] { save_culprit(), __gnu_cxx::__verbose_terminate_handler(); });
    const Plan plan(contents_of(arguments[4]));
    std::vector<std::string> inputs;
    long outcomes[2] = {};
    for (int n = 5; n < count; ++n) {
        inputs.push_back(current = contents_of(arguments[n]));
        if (!is_accepted(plan, inputs[0])) throw std::logic_error("a good input was rejected");
        ++outcomes[true];
    }
    while (std::chrono::steady_clock::now() < end) {
        current = mutant(inputs[below(inputs.size())]);
        ++outcomes[is_accepted(plan, inputs[0])];
    }
    std::printf("{\"accepted\": %ld, \"rejected\": %ld}\n", outcomes[true], outcomes[false]);
}
