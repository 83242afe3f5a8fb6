#include "simulator/ptx/run/special_registers.h"

#include "simulator/ptx/run/grid.h"

namespace sim::ptx {
namespace {

struct Special {
  std::string_view name;
  void (*fill)(const Warp&, Row&);
};

template <uint32_t Dim3::* Axis>
void thread_position(const Warp& warp, Row& row) {
  const Dim3 extents = warp.grid.configuration.block;
  Dim3 at = position_of(warp.index * kWarpSize, extents);
  for (uint64_t& value : row) {
    value = at.*Axis;
    if (++at.x < extents.x) continue;
    at.x = 0;
    if (++at.y < extents.y) continue;
    at.y = 0;
    ++at.z;
  }
}

template <uint32_t Dim3::* Axis>
void block_position(const Warp& warp, Row& row) {
  row.fill(warp.block->position.*Axis);
}

template <Dim3 Configuration::* Level, uint32_t Dim3::* Axis>
void extent(const Warp& warp, Row& row) {
  row.fill(warp.grid.configuration.*Level.*Axis);
}

template <bool Below, bool Own, bool Above>
void lane_mask(const Warp&, Row& row) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const Mask own = lane_bit(lane), below = own - 1;
    row[lane] = (Below ? below : 0) | (Own ? own : 0) | (Above ? ~(below | own) : 0);
  }
}

void lane_number(const Warp&, Row& row) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) row[lane] = lane;
}

template <uint64_t Value>
void fixed(const Warp&, Row& row) {
  row.fill(Value);
}

constexpr Special kSpecials[] = {
    {"%tid.x", thread_position<&Dim3::x>},
    {"%tid.y", thread_position<&Dim3::y>},
    {"%tid.z", thread_position<&Dim3::z>},
    {"%ctaid.x", block_position<&Dim3::x>},
    {"%ctaid.y", block_position<&Dim3::y>},
    {"%ctaid.z", block_position<&Dim3::z>},
    {"%ntid.x", extent<&Configuration::block, &Dim3::x>},
    {"%ntid.y", extent<&Configuration::block, &Dim3::y>},
    {"%ntid.z", extent<&Configuration::block, &Dim3::z>},
    {"%nctaid.x", extent<&Configuration::grid, &Dim3::x>},
    {"%nctaid.y", extent<&Configuration::grid, &Dim3::y>},
    {"%nctaid.z", extent<&Configuration::grid, &Dim3::z>},
    {"%laneid", lane_number},
    {"%lanemask_eq", lane_mask<false, true, false>},
    {"%lanemask_lt", lane_mask<true, false, false>},
    {"%lanemask_le", lane_mask<true, true, false>},
    {"%lanemask_gt", lane_mask<false, false, true>},
    {"%lanemask_ge", lane_mask<false, true, true>},
    {"%warpid", [](const Warp& warp, Row& row) { row.fill(warp.index); }},
    {"%nwarpid", fixed<48>},
    {"%smid", [](const Warp& warp, Row& row) { row.fill(warp.block->index % kMultiprocessors); }},
    {"%nsmid", fixed<kMultiprocessors>},
    {"%dynamic_smem_size",
     [](const Warp& warp, Row& row) { row.fill(warp.grid.configuration.dynamic_shared_bytes); }},
    {"%total_smem_size", [](const Warp& warp, Row& row) { row.fill(warp.block->shared_bytes); }},
    // Cooperative groups read the address of their workspace from the last two.
    {"%envreg0", fixed<0>},
    {"%envreg1", [](const Warp& warp, Row& row) { row.fill(warp.grid.workspace >> 32); }},
    {"%envreg2", [](const Warp& warp, Row& row) { row.fill(uint32_t(warp.grid.workspace)); }},
};
static_assert(kFirstSpecialRow + std::size(kSpecials) <= kFirstRow);

}  // namespace

uint32_t find_special_row(std::string_view name) {
  for (const Special& special : kSpecials) {
    if (special.name == name) return kFirstSpecialRow + (&special - kSpecials);
  }
  return 0;
}

void fill_special_row(Warp& warp, uint32_t row) {
  kSpecials[row - kFirstSpecialRow].fill(warp, warp.rows[row]);
}

}  // namespace sim::ptx
