// A background thread that polls releases which wait for the device, so that no caller has to.
#pragma once

namespace tc::cuda {

class Pending {
 public:
  // Never blocks.
  virtual bool ready() = 0;
  // Called once, after ready() was true. It ends the object's life.
  virtual void release() noexcept = 0;

 protected:
  ~Pending() = default;
};

void reap_later(Pending* pending);

// To be called before the first Pending is made.
void watch_forks();

// False in a forked child, whose copy of the CUDA state is useless, and once the interpreter exits.
bool may_use_cuda();

}  // namespace tc::cuda
