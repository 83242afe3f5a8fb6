// Loaded code. One class stands for CUDA's modules and libraries, and one for functions and
// kernels.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "simulator/driver/machine.h"
#include "simulator/ptx/ptx.h"

namespace sim {

class Library;

struct Function {
  Library* library;
  std::string name;
  std::optional<int> max_dynamic_shared[kDevices] = {};
  int shared_carveout = -1;

  // Null if the library has no PTX.
  const ptx::Kernel* kernel(int device) const;
};

class Library {
 public:
  // A module belongs to one device. A library has none, and a copy of its variables on each.
  Library(std::vector<std::string> units, std::optional<int> device);
  // A fatbin in a shared object. It is read at its first use, since torch registers hundreds.
  explicit Library(const void* registered) : registered_(registered), unread_(true) {}
  Library(const Library&) = delete;
  ~Library();

  std::optional<int> device() const { return device_; }
  // The architecture of the machine code that a GPU would run, if that is known.
  std::optional<int> machine_code() const;
  // Null if there is no PTX.
  const std::shared_ptr<ptx::Module>& on(int device);
  Function& function(const std::string& name);
  // The same, if the PTX has such a kernel.
  Function& existing_function(const char* name);
  ptx::Variable variable(const char* name);

 private:
  const void* registered_ = nullptr;
  bool unread_ = false;
  std::vector<std::string> units_;
  std::optional<int> device_;
  std::shared_ptr<ptx::Module> modules_[kDevices];
  std::map<std::string, Function> functions_;
};

Library* load(const void* image, std::optional<int> device);
Library* load_file(const char* path, std::optional<int> device);
void unload(const void* library);
Library& library_of(const void* handle);

// What nvcc's generated code tells of its kernels and variables, by their addresses on the host.
Library* register_library(const void* image);
void register_symbol(Library* library, const void* address, const char* name);
ptx::Variable variable_of(const void* address);
// A handle, or the address of a registered function.
Function& function_of(const void* handle);

std::string read_file(const char* path);

}  // namespace sim
