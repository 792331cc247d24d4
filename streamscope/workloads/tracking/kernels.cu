// The track finder's kernels. Constants in capitals are macros from finder.py; no header is needed.
//
// A search runs twice. Its count_ kernel writes how many results each item has, prefix_sum turns those
// counts into starts, and its fill_ kernel repeats the search and stores the results at those starts.

#define KERNEL extern "C" __global__ void
#define FOR_EACH(item, count) \
  for (int item = blockIdx.x * blockDim.x + threadIdx.x; item < (count); item += gridDim.x * blockDim.x)

typedef long long Wide;

struct RawHit { int phi, z; };
struct alignas(16) Hit { int phi, z, id; };
struct alignas(8) Tracklet { int inner_hit; short bend, dip; };
struct Cell { int middle_hit, inner_hit, cost; };

constexpr int TURN = 1 << PHI_BITS;
constexpr int BINS = 1 << BIN_BITS;
constexpr int BIN_SHIFT = PHI_BITS - BIN_BITS;
constexpr int CELL_LAYERS = LAYERS - 2;
constexpr int SCAN_ITEMS = 8;

__device__ inline int magnitude(int value) { return value < 0 ? -value : value; }

// One block turns `count` counts into count + 1 starts, in place. The last start is the total.
KERNEL prefix_sum(int* values, Wide count) {
  __shared__ int sums[SCAN_THREADS];
  const int thread = threadIdx.x;
  int carried = 0;
  for (int tile = 0; tile <= count; tile += SCAN_THREADS * SCAN_ITEMS) {
    const int first = tile + thread * SCAN_ITEMS;
    int items[SCAN_ITEMS];
    int own = 0;
    for (int i = 0; i < SCAN_ITEMS; ++i) {
      items[i] = first + i < count ? values[first + i] : 0;
      own += items[i];
    }
    sums[thread] = own;
    __syncthreads();
    for (int reach = 1; reach < SCAN_THREADS; reach *= 2) {
      const int earlier = thread >= reach ? sums[thread - reach] : 0;
      __syncthreads();
      sums[thread] += earlier;
      __syncthreads();
    }
    int start = carried + sums[thread] - own;
    for (int i = 0; i < SCAN_ITEMS; ++i) {
      if (first + i <= count) values[first + i] = start;
      start += items[i];
    }
    carried += sums[SCAN_THREADS - 1];
    __syncthreads();
  }
}

// Hits, sorted into bins of azimuth. The order within a bin varies between runs; no result depends on it.

KERNEL count_hits(Wide hit_count, const RawHit* raw, int* place_in_bin, int* bin_counts) {
  FOR_EACH(id, hit_count) place_in_bin[id] = atomicAdd(&bin_counts[raw[id].phi >> BIN_SHIFT], 1);
}

KERNEL fill_hits(Wide hit_count, const RawHit* raw, const int* place_in_bin, const int* bin_starts, Hit* hits) {
  FOR_EACH(id, hit_count) {
    const RawHit hit = raw[id];
    hits[bin_starts[hit.phi >> BIN_SHIFT] + place_in_bin[id]] = Hit{hit.phi, hit.z, id};
  }
}

// Tracklets: pairs of hits on consecutive layers that point back to the beam.

#define TRACKLET_PARAMETERS                                                                          \
  Wide hit_count, const Hit *outer_hits, const Hit *inner_hits, const int *inner_bin_starts,         \
      Wide outer_radius, Wide inner_radius, Wide max_dphi, Wide max_dz, Wide max_vertex,             \
      Wide bend_scale, Wide dip_scale, int *starts
#define TRACKLET_ARGUMENTS                                                                           \
  hit_count, outer_hits, inner_hits, inner_bin_starts, outer_radius, inner_radius, max_dphi, max_dz, \
      max_vertex, bend_scale, dip_scale, starts

template <bool fill>
__device__ void find_tracklets(TRACKLET_PARAMETERS, Tracklet* tracklets) {
  FOR_EACH(hit, hit_count) {
    const Hit outer = outer_hits[hit];
    int found = fill ? starts[hit] : 0;
    const int last_bin = (outer.phi + TURN + int(max_dphi)) >> BIN_SHIFT;
    for (int turning = (outer.phi + TURN - int(max_dphi)) >> BIN_SHIFT; turning <= last_bin; ++turning) {
      const int bin = turning & (BINS - 1);
      const int end = inner_bin_starts[bin + 1];
      for (int candidate = inner_bin_starts[bin]; candidate < end; ++candidate) {
        const Hit inner = inner_hits[candidate];
        const int dphi = ((outer.phi - inner.phi + TURN / 2) & (TURN - 1)) - TURN / 2;
        const int dz = outer.z - inner.z;
        const int vertex = inner.z * int(outer_radius) - outer.z * int(inner_radius);
        if (magnitude(dphi) > max_dphi || magnitude(dz) > max_dz || magnitude(vertex) > max_vertex) continue;
        if (fill) {
          tracklets[found] =
              Tracklet{candidate, short(dphi * bend_scale >> SCALE_BITS), short(dz * dip_scale >> SCALE_BITS)};
        }
        ++found;
      }
    }
    if (!fill) starts[hit] = found;
  }
}

KERNEL count_tracklets(TRACKLET_PARAMETERS) { find_tracklets<false>(TRACKLET_ARGUMENTS, nullptr); }
KERNEL fill_tracklets(TRACKLET_PARAMETERS, Tracklet* found) { find_tracklets<true>(TRACKLET_ARGUMENTS, found); }

// Cells: pairs of tracklets that share a hit and agree in bend and dip.

#define CELL_PARAMETERS                                                                    \
  Wide hit_count, const int *outer_starts, const Tracklet *outer_tracklets,                \
      const int *inner_starts, const Tracklet *inner_tracklets, Wide bend_cut, Wide dip_cut, int *starts
#define CELL_ARGUMENTS \
  hit_count, outer_starts, outer_tracklets, inner_starts, inner_tracklets, bend_cut, dip_cut, starts

template <bool fill>
__device__ void find_cells(CELL_PARAMETERS, Cell* cells) {
  FOR_EACH(hit, hit_count) {
    int found = fill ? starts[hit] : 0;
    const int outer_end = outer_starts[hit + 1];
    for (int first = outer_starts[hit]; first < outer_end; ++first) {
      const Tracklet outer = outer_tracklets[first];
      const int max_bend = int(bend_cut) + (magnitude(outer.bend) >> BEND_DRIFT_BITS);
      const int max_dip = int(dip_cut) + (magnitude(outer.bend) >> DIP_DRIFT_BITS);
      const int inner_end = inner_starts[outer.inner_hit + 1];
      for (int second = inner_starts[outer.inner_hit]; second < inner_end; ++second) {
        const Tracklet inner = inner_tracklets[second];
        const int bend = magnitude(outer.bend - inner.bend);
        const int dip = magnitude(outer.dip - inner.dip);
        if (bend > max_bend || dip > max_dip) continue;
        if (fill) {
          const int bend_steps = bend * COST_STEPS / max_bend;
          const int dip_steps = dip * COST_STEPS / max_dip;
          cells[found] = Cell{outer.inner_hit, inner.inner_hit, bend_steps * bend_steps + dip_steps * dip_steps};
        }
        ++found;
      }
    }
    if (!fill) starts[hit] = found;
  }
}

KERNEL count_cells(CELL_PARAMETERS) { find_cells<false>(CELL_ARGUMENTS, nullptr); }
KERNEL fill_cells(CELL_PARAMETERS, Cell* found) { find_cells<true>(CELL_ARGUMENTS, found); }

// Neighbours: for each cell, the cells one layer further in that share its inner tracklet.

#define NEIGHBOUR_PARAMETERS \
  Wide cell_count, const Cell *outer_cells, const int *inner_starts, const Cell *inner_cells, int *starts
#define NEIGHBOUR_ARGUMENTS cell_count, outer_cells, inner_starts, inner_cells, starts

template <bool fill>
__device__ void find_neighbours(NEIGHBOUR_PARAMETERS, int* neighbours) {
  FOR_EACH(cell, cell_count) {
    const Cell outer = outer_cells[cell];
    int found = fill ? starts[cell] : 0;
    const int end = inner_starts[outer.middle_hit + 1];
    for (int candidate = inner_starts[outer.middle_hit]; candidate < end; ++candidate) {
      if (inner_cells[candidate].middle_hit != outer.inner_hit) continue;
      if (fill) neighbours[found] = candidate;
      ++found;
    }
    if (!fill) starts[cell] = found;
  }
}

KERNEL count_neighbours(NEIGHBOUR_PARAMETERS) { find_neighbours<false>(NEIGHBOUR_ARGUMENTS, nullptr); }
KERNEL fill_neighbours(NEIGHBOUR_PARAMETERS, int* found) { find_neighbours<true>(NEIGHBOUR_ARGUMENTS, found); }

// Roads: chains of neighbours through every layer. Each outermost hit keeps its cheapest as a track.

struct Graph {
  const Hit* hits[LAYERS];
  const Cell* cells[CELL_LAYERS];
  const int* neighbour_starts[CELL_LAYERS - 1];
  const int* neighbours[CELL_LAYERS - 1];
};

struct Road { int cost, ids[LAYERS]; };
constexpr int NO_ROAD = 0x7fffffff;

// Equal costs go to the lower hit ids, so that the order of the search does not matter.
__device__ inline bool is_better(const Road& road, const Road& best) {
  if (road.cost != best.cost) return road.cost < best.cost;
  for (int layer = 0; layer < LAYERS; ++layer) {
    if (road.ids[layer] != best.ids[layer]) return road.ids[layer] < best.ids[layer];
  }
  return false;
}

template <int layer>
__device__ void follow(const Graph& graph, int index, Road road, Road& best) {
  const Cell cell = graph.cells[layer][index];
  road.cost += cell.cost;
  road.ids[layer + 1] = graph.hits[layer + 1][cell.middle_hit].id;
  if constexpr (layer + 1 < CELL_LAYERS) {
    const int end = graph.neighbour_starts[layer][index + 1];
    for (int next = graph.neighbour_starts[layer][index]; next < end; ++next) {
      follow<layer + 1>(graph, graph.neighbours[layer][next], road, best);
    }
  } else {
    road.ids[layer + 2] = graph.hits[layer + 2][cell.inner_hit].id;
    if (is_better(road, best)) best = road;
  }
}

__device__ inline Road best_road(const Graph& graph, const int* cell_starts, int hit) {
  const Road seed{0, {graph.hits[0][hit].id}};
  Road best{NO_ROAD, {}};
  for (int cell = cell_starts[hit]; cell < cell_starts[hit + 1]; ++cell) follow<0>(graph, cell, seed, best);
  return best;
}

KERNEL count_roads(Wide hit_count, const Graph* graph, const int* cell_starts, int* starts) {
  FOR_EACH(hit, hit_count) starts[hit] = best_road(*graph, cell_starts, hit).cost != NO_ROAD;
}

KERNEL fill_roads(Wide hit_count, const Graph* graph, const int* cell_starts, const int* starts, int* tracks) {
  FOR_EACH(hit, hit_count) {
    if (starts[hit] == starts[hit + 1]) continue;
    const Road best = best_road(*graph, cell_starts, hit);
    for (int layer = 0; layer < LAYERS; ++layer) tracks[starts[hit] * LAYERS + layer] = best.ids[layer];
  }
}
