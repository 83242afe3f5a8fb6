#include "simulator/ptx/text/device_runtime.h"

#include <algorithm>

namespace sim::ptx {
namespace {

// A grid's handle is the address of its workspace. Each thread of the grid counts itself there, and
// waits until the count has reached the end of its round.
constexpr char kGridGroups[] = R"(
.version 7.0
.target sm_70
.address_size 64

.weak .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope) {
  .reg .b32 %high, %low;
  .reg .b64 %workspace;
  mov.u32 %high, %envreg1;
  mov.u32 %low, %envreg2;
  mov.b64 %workspace, {%low, %high};
  st.param.b64 [handle], %workspace;
  ret;
}

.weak .func (.param .b32 status) cudaCGSynchronize(.param .b64 handle, .param .b32 flags) {
  .reg .b32 %size, %threads;
  .reg .b64 %workspace, %all, %count, %end;
  .reg .pred %early;
  mov.u32 %threads, 1;
  mov.u32 %size, %ntid.x;   mul.lo.u32 %threads, %threads, %size;
  mov.u32 %size, %ntid.y;   mul.lo.u32 %threads, %threads, %size;
  mov.u32 %size, %ntid.z;   mul.lo.u32 %threads, %threads, %size;
  mov.u32 %size, %nctaid.x; mul.lo.u32 %threads, %threads, %size;
  mov.u32 %size, %nctaid.y; mul.lo.u32 %threads, %threads, %size;
  mov.u32 %size, %nctaid.z; mul.lo.u32 %threads, %threads, %size;
  cvt.u64.u32 %all, %threads;
  ld.param.b64 %workspace, [handle];
  barrier.sync 0;
  atom.global.add.u64 %count, [%workspace+8], 1;
  div.u64 %end, %count, %all;
  mad.lo.u64 %end, %end, %all, %all;
wait_for_the_grid:
  ld.volatile.global.u64 %count, [%workspace+8];
  setp.lt.u64 %early, %count, %end;
  @%early bra wait_for_the_grid;
  st.param.b32 [status], 0;
  ret;
}
)";

}  // namespace

std::vector<std::string> with_device_runtime(std::vector<std::string> units) {
  const auto calls = [](const std::string& unit) { return unit.find("cudaCG") != unit.npos; };
  if (std::ranges::any_of(units, calls)) units.emplace_back(kGridGroups);
  return units;
}

}  // namespace sim::ptx
