// Ctrl-C during a wait. Python only notes the signal, and acts on it when the call has returned.
#pragma once

namespace sim {

// From its first question until its end, it has a handler in front of the program's own. So a wait
// for short kernels costs no system call.
class Interrupts {
 public:
  Interrupts() = default;
  Interrupts(const Interrupts&) = delete;
  ~Interrupts();

  bool arrived();
  // In the whole run.
  static bool any_arrived();

 private:
  bool watching_ = false;
  int seen_ = 0;
};

}  // namespace sim
