#include "simulator/driver/interrupts.h"

#include <signal.h>

#include <atomic>

namespace sim {
namespace {

std::atomic<int> signals{0};
int watchers = 0;
struct sigaction theirs;

void on_interrupt(int number, siginfo_t* information, void* context) {
  ++signals;
  if (theirs.sa_flags & SA_SIGINFO) {
    theirs.sa_sigaction(number, information, context);
  } else {
    theirs.sa_handler(number);
  }
}

void install() {
  sigaction(SIGINT, nullptr, &theirs);
  if (theirs.sa_handler == SIG_DFL || theirs.sa_handler == SIG_IGN) return;
  struct sigaction ours = theirs;
  ours.sa_sigaction = on_interrupt;
  ours.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &ours, nullptr);
}

// Another thread may have set a handler of its own meanwhile.
void uninstall() {
  struct sigaction current;
  sigaction(SIGINT, nullptr, &current);
  if (current.sa_sigaction == on_interrupt) sigaction(SIGINT, &theirs, nullptr);
}

}  // namespace

Interrupts::~Interrupts() {
  if (watching_ && --watchers == 0) uninstall();
}

bool Interrupts::arrived() {
  if (!watching_) {
    watching_ = true;
    seen_ = signals;
    if (watchers++ == 0) install();
  }
  return signals != seen_;
}

bool Interrupts::any_arrived() {
  return signals > 0;
}

}  // namespace sim
