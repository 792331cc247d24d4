#pragma once

#include <cuda.h>

#include <unordered_map>
#include <vector>

#include "conflicts.h"

namespace streamscope {

// The order among a graph's nodes, as if each chain of them were a stream.
class GraphOrder {
 public:
  static void load(void* driver);
  // From the nodes that a launch has named, which are not those of the graph that the program built.
  explicit GraphOrder(const std::vector<Piece>& pieces);

  // `issued` has one entry for each of the pieces of a launch.
  void find_races(const std::vector<Piece>& pieces, const std::vector<IssuedRef>& issued, Conflicts& conflicts) const;

 private:
  struct Place {
    Ticket ticket;  // their numbers follow the edges
    Finished earlier;
  };

  std::unordered_map<const void*, Place> places_;
  uint64_t chains_ = 0;
};

}  // namespace streamscope
