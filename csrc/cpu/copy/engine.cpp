#include "cpu/copy/engine.h"

#include "cpu/copy/copier.h"
#include "cpu/copy/parallel.h"

namespace tc {

void copy_on_host(CopyJob job) {
  if (count_elements(job.shape) == 0) return;
  job.merge_axes();
  const Copier copier(job);
  for_pieces(copier.tiles(), copier.tile_bytes(), [&](int64_t first, int64_t last) {
    copier.copy_tiles(job.src, job.dst, first, last);
  });
}

void copy_each_on_host(CopyJob job, c10::ArrayRef<const char*> sources, int64_t dst_step) {
  constexpr int64_t kBlockBytes = 32 << 10, kFewestPerCall = 256;  // the latter in elements
  const int64_t elements = count_elements(job.shape), count = sources.size();
  if (elements == 0) return;
  job.merge_axes();
  // A block is a piece of the outermost axis.
  const int64_t length = job.shape[0];
  if (dst_step < job.dst_strides[0]) {
    const int64_t fewest = at::divup(kFewestPerCall, elements / length);
    job.shape[0] = std::min(length, std::max(kBlockBytes / job.dst_strides[0], fewest));
  }
  const int64_t piece = job.shape[0], blocks = at::divup(length, piece);
  const Copier whole(job);
  std::optional<Copier> shorter;
  if ((job.shape[0] = length % piece) != 0) shorter.emplace(job);
  const int64_t tiles = whole.tiles();
  for_pieces(blocks * count * tiles, whole.tile_bytes(), [&](int64_t first, int64_t last) {
    int64_t block = first / tiles / count, item = first / tiles % count;
    for (int64_t tile = first % tiles, left = last - first; left > 0;
         left -= tiles - tile, tile = 0) {
      const char* src = sources[item] + block * piece * job.src_strides[0];
      char* dst = job.dst + item * dst_step + block * piece * job.dst_strides[0];
      if (!shorter || block + 1 < blocks) {
        whole.copy_tiles(src, dst, tile, std::min(tiles, tile + left));
      } else if (tile == 0) {
        (*shorter)(src, dst);
      }
      if (++item == count) item = 0, ++block;
    }
  });
}

}  // namespace tc
