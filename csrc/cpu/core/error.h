// The errors that this library raises itself, as opposed to those of the user's code.
//
// Such an error is a record. Code on its way out may add where it happened, or choose a remedy that
// suits the public function, but never reads its words. raise_refusal() makes the message.
#pragma once

#include "cpu/core/dims.h"
#include "cpu/core/python.h"

#include <sstream>
#include <string>
#include <variant>
#include <vector>

namespace tc {

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// The indices of an item in nested data. {3, 1} is put into words as "data[3][1]".
struct Path {
  Dims indices;
};

// A piece of a message, or a place in a larger input.
using Phrase = std::variant<std::string, Path>;

// A public function that lacks the option which a remedy names gives its own advice for that kind.
enum class Remedy : uint8_t {
  Other,
  WiderDtype,     // a value does not fit the dtype
  StateDtype,     // the items have no common dtype
  AllowRounding,  // the common dtype would round an integer
  Pad,            // rows differ in their shape
};

inline constexpr Remedy kRemedy = Remedy::Other;

// A conversion that we decline. explain() reports it; every other function raises it.
struct Refusal {
  // The parts are text, numbers and paths. Those after a Remedy are the words of that remedy.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] explicit Refusal(PyObject* error_type, const Parts&... parts)
      : type(error_type) {
    std::ostringstream words;
    std::optional<Remedy> kind;
    const auto add = [&]<class Part>(const Part& part) {
      if constexpr (std::is_same_v<Part, Remedy>) {
        end_phrase(words);
        kind = part;
      } else if constexpr (std::is_same_v<Part, Path> || std::is_same_v<Part, Phrase>) {
        end_phrase(words);
        found.push_back(part);
      } else {
        words << part;
      }
    };
    (add(parts), ...);
    remedy = kind.value_or(Remedy::Other);
    kind ? void(advice = words.str()) : end_phrase(words);
  }

  bool has_paths() const;
  bool advises_dtype() const { return remedy != Remedy::Other && remedy != Remedy::Pad; }

  // Says that the data which was refused lies at `place` in a larger input. The paths then start
  // from there. A refusal without paths gets the place in front.
  void locate(const Phrase& place);

  // Puts `part` in front, and leaves the paths as they are.
  void label(std::string part) { found.insert(found.begin(), std::move(part) + ": "); }

  // Has the paths start with `root` in place of "data". They cannot change afterwards.
  void name_root(const std::string& root);

  std::string message() const;

  PyObject* type;  // a built-in exception class
  std::vector<Phrase> found;
  Remedy remedy = Remedy::Other;
  std::string advice;  // the remedy's words, which may be empty

 private:
  void end_phrase(std::ostringstream& words);
};

// A protocol named an element type that torch lacks. Another protocol may name it better.
struct UnknownDtype : Refusal {
  using Refusal::Refusal;
};

// The array has masked elements. No other protocol is tried, since it would only hide the mask.
struct InvalidElements : Refusal {
  using Refusal::Refusal;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(PyObject* type, const Parts&... parts) {
  throw Refusal(type, parts...);
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_dtype(const Parts&... parts) {
  throw UnknownDtype(PyExc_TypeError, parts...);
}

std::string words_of(const Phrase& phrase, const std::string& root);

// Gives a Python exception the refusal's message, and the record itself for refusal_in().
void store_refusal(const Refusal& refusal, PyObject* exception);

// Empty for an exception that store_refusal() has not seen, such as one of the user's code.
std::optional<Refusal> refusal_in(PyObject* exception);

// Sets the interpreter's error indicator.
void raise_refusal(const Refusal& refusal) noexcept;

// Adds a line to the traceback of an exception that is not ours. Python 3.10 has no such notes.
void add_note(PyObject* exception, const std::string& note);

}  // namespace tc
