#include "simulator/driver/modules.h"

#include <fstream>
#include <iterator>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "simulator/driver/images.h"
#include "simulator/driver/journal.h"
#include "simulator/driver/memory.h"

namespace sim {
namespace {

struct Symbol {
  Library* library;
  const char* name;
};

struct Handles {
  std::unordered_map<const void*, std::unique_ptr<Library>> libraries;
  std::unordered_set<const void*> functions;
  std::unordered_map<const void*, Symbol> registered;
};

// Other libraries' constructors may register code before ours have run.
Handles& handles() {
  static auto& all = lasting<Handles>();
  return all;
}

Library* keep(std::unique_ptr<Library> library) {
  Library* handle = library.get();
  handles().libraries[handle] = std::move(library);
  return handle;
}

}  // namespace

const ptx::Kernel* Function::kernel(int device) const {
  const auto& module = library->on(device);
  return module ? module->kernel(name) : nullptr;
}

Library::Library(std::vector<std::string> units, std::optional<int> device)
    : units_(std::move(units)), device_(device) {
  on(device.value_or(current_device()));  // refuses text that is not PTX
}

Library::~Library() {
  for (const auto& [name, function] : functions_) handles().functions.erase(&function);
}

std::optional<int> Library::machine_code() const {
  return registered_ ? machine_code_of(registered_) : std::nullopt;
}

const std::shared_ptr<ptx::Module>& Library::on(int device) {
  if (std::exchange(unread_, false)) units_ = ptx_of(registered_);
  std::shared_ptr<ptx::Module>& module = modules_[device_.value_or(device)];
  if (!module && !units_.empty()) {
    module = std::make_shared<ptx::Module>(device_ ? std::move(units_) : units_,
                                           DeviceMemory::of(device_.value_or(device)));
  }
  return module;
}

Function& Library::function(const std::string& name) {
  Function& function = functions_.try_emplace(name, Function{this, name}).first->second;
  handles().functions.insert(&function);
  return function;
}

Function& Library::existing_function(const char* name) {
  require(name != nullptr);
  const auto& module = on(current_device());
  require(!module || module->kernel(name), cudaErrorSymbolNotFound);
  return function(name);
}

ptx::Variable Library::variable(const char* name) {
  const auto& module = on(current_device());
  const std::optional<ptx::Variable> found = module ? module->variable(name) : std::nullopt;
  require(found.has_value(), cudaErrorSymbolNotFound);
  return *found;
}

Library* load(const void* image, std::optional<int> device) {
  return keep(std::make_unique<Library>(ptx_of(image), device));
}

Library* load_file(const char* path, std::optional<int> device) {
  return load(read_file(path).c_str(), device);
}

void unload(const void* library) {
  require(handles().libraries.erase(library), cudaErrorInvalidResourceHandle);
}

Library& library_of(const void* handle) {
  const auto found = handles().libraries.find(handle);
  require(found != handles().libraries.end(), cudaErrorInvalidResourceHandle);
  return *found->second;
}

Library* register_library(const void* image) {
  return keep(std::make_unique<Library>(image));
}

void register_symbol(Library* library, const void* address, const char* name) {
  handles().registered[address] = {library, name};
}

ptx::Variable variable_of(const void* address) {
  const auto found = handles().registered.find(address);
  require(found != handles().registered.end(), cudaErrorInvalidSymbol);
  return found->second.library->variable(found->second.name);
}

Function& function_of(const void* handle) {
  if (handles().functions.contains(handle)) {
    return *static_cast<Function*>(const_cast<void*>(handle));
  }
  const auto found = handles().registered.find(handle);
  require(found != handles().registered.end(), cudaErrorInvalidResourceHandle);
  return found->second.library->function(found->second.name);
}

std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  require(file.good(), cudaErrorFileNotFound);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace sim
