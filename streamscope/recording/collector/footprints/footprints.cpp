#include "footprints.h"

#include <cstring>

namespace streamscope {
namespace {

// A kernel that waits for a later one, or for the host, would never end while we wait for it.
constexpr int64_t kPatienceNs = 20'000'000'000, kPatienceWithHostFunctionsNs = 3'000'000'000;
constexpr size_t kMostRows = 4096;

template <class Data>
const Data& as(const void* data) {
  return *static_cast<const Data*>(data);
}

Allocation::Owner owner_of(uint32_t flags) {
  if (flags & SANITIZER_MEMORY_FLAG_CG_RUNTIME) return Allocation::Owner::Runtime;
  return flags & SANITIZER_MEMORY_FLAG_MODULE ? Allocation::Owner::Module : Allocation::Owner::Program;
}

}  // namespace

Footprints::Collection::Collection(Footprints& footprints, CUcontext context, bool launches)
    : footprints_(footprints), context_(context) {
  if (launches && !footprints.stopped_) {
    turn_ = std::unique_lock(footprints.turns_);
    if (!footprints.stopped_) table_ = footprints.table_of(context);
  }
  current_ = this;
}

std::vector<Piece> Footprints::Collection::finish(CUstream stream) {
  current_ = nullptr;
  if (!marked_) return std::move(pieces_);
  int64_t patience = footprints_.has_host_functions_ ? kPatienceWithHostFunctionsNs : kPatienceNs;
  auto result = footprints_.stopped_ ? MarkTable::Result::Partial : table_->harvest(stream, patience, pieces_);
  if (result == MarkTable::Result::Failed) footprints_.stop("the GPU reported an error");
  if (result == MarkTable::Result::TimedOut) {
    footprints_.stop("a kernel had not ended after " + std::to_string(patience / 1'000'000'000) +
                     " s, and may wait for later work");
  }
  for (Piece& piece : pieces_)
    piece.footprint.anywhere |= result != MarkTable::Result::Whole && piece.kind == Piece::Kind::Kernel;
  return std::move(pieces_);
}

void Footprints::stop(const std::string& cause) {
  if (!stopped_.exchange(true)) session_.spool.note(kFootprintsNote, 0, cause);
}

MarkTable* Footprints::table_of(CUcontext context) {
  std::unique_lock lock(mutex_);
  auto found = contexts_.find(context);
  if (found == contexts_.end()) return nullptr;
  Context& known = found->second;
  lock.unlock();
  if (known.table) return &*known.table;
  const DeviceCode* code = MarkTable::code_for(known.device);
  if (code && known.table.emplace().make(*code, known.device)) return &*known.table;
  stop(code ? "the GPU had no room for them" : "this build has no code for this GPU");
  return nullptr;
}

void Footprints::on_callback(Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) {
  if (domain == SANITIZER_CB_DOMAIN_RESOURCE) return on_resource(id, data);
  Collection* collection = Collection::current_;
  if (domain == SANITIZER_CB_DOMAIN_LAUNCH && id == SANITIZER_CBID_LAUNCH_BEGIN) {
    if (!collection) return listener_.unseen_work();
    collection->pieces_.push_back(kernel(as<Sanitizer_LaunchData>(data), false));
  } else if (domain == SANITIZER_CB_DOMAIN_GRAPHS && id == SANITIZER_CBID_GRAPHS_GRAPHEXEC_CREATED) {
    if (as<Sanitizer_GraphExecData>(data).containsDeviceGraphLaunches) stop("the program launches graphs from the GPU");
  } else if (!collection) {
    return;
  } else if (domain == SANITIZER_CB_DOMAIN_MEMCPY && id == SANITIZER_CBID_MEMCPY_STARTING) {
    Piece piece = copy(as<Sanitizer_MemcpyData>(data));
    // A node that copies to or from the host is announced empty, and then as any other copy is.
    std::vector<Piece>& pieces = collection->pieces_;
    if (!pieces.empty() && pieces.back().node) piece.node = pieces.back().node;
    if (piece.node && pieces.back().kind == Piece::Kind::Copy && pieces.back().footprint.extents.empty())
      pieces.pop_back();
    pieces.push_back(std::move(piece));
  } else if (domain == SANITIZER_CB_DOMAIN_MEMSET && id == SANITIZER_CBID_MEMSET_STARTING) {
    collection->pieces_.push_back(memset(as<Sanitizer_MemsetData>(data)));
  } else if (domain == SANITIZER_CB_DOMAIN_GRAPHS && id == SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) {
    on_node(as<Sanitizer_GraphNodeLaunchData>(data));
  }
}

void Footprints::on_resource(Sanitizer_CallbackId id, const void* data) {
  if (id == SANITIZER_CBID_RESOURCE_MODULE_LOADED) return patch(as<Sanitizer_ResourceModuleData>(data));
  if (id >= SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC && id <= SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC) {
    return on_memory(id, as<Sanitizer_ResourceMemoryData>(data));
  }
  std::lock_guard lock(mutex_);
  if (id == SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_STARTING ||
      id == SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED) {
    const auto& made = as<Sanitizer_ResourceContextData>(data);
    contexts_.try_emplace(made.context, Context{made.device});
  } else if (id == SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_FINISHED) {
    contexts_.erase(as<Sanitizer_ResourceContextData>(data).context);
  } else if (id == SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    modules_.erase(as<Sanitizer_ResourceModuleData>(data).module);
  }
}

void Footprints::on_memory(Sanitizer_CallbackId id, const Sanitizer_ResourceMemoryData& data) {
  if (data.flags & SANITIZER_MEMORY_FLAG_CNP) stop("kernels launch other kernels");
  if (data.flags & SANITIZER_MEMORY_FLAG_PEER) return;  // the same memory, as another GPU sees it
  bool pinned = id == SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC,
       from_pool = id == SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC;
  bool allocates = pinned || from_pool || id == SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC;
  Span span{data.address, data.address + data.size};
  if (allocates && !span.empty()) {
    Memory memory = data.flags & SANITIZER_MEMORY_FLAG_MANAGED ? Memory::Managed
                    : pinned                                   ? Memory::Pinned
                                                               : Memory::Device;
    Allocation::Owner owner = owner_of(data.flags);
    allocations.add(
        {span, memory, owner, owner == Allocation::Owner::Program ? session_.sites.site_of_caller() : kNoId});
    listener_.allocated(span);
  }
  // In its stream's order, a pool's memory begins and ends as if it were written.
  bool to_pool = id == SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC;
  if (Collection::current_ && (from_pool || to_pool)) {
    if (std::optional<Allocation> known = allocations.at(data.address)) span = known->span;
    Collection::current_->pieces_.push_back(
        {Piece::Kind::Pool, to_pool ? "cudaFreeAsync" : "cudaMallocAsync", {{{span, marks::kWrite}}}});
  }
  // What goes back to a pool stays known until it is handed out again, since a race may yet have to name it.
  if (!allocates && !to_pool) allocations.remove(data.address);
}

void Footprints::patch(const Sanitizer_ResourceModuleData& data) {
  if (stopped_) return;
  std::lock_guard one_at_a_time(patching_);
  std::unique_lock lock(mutex_);
  auto found = contexts_.find(data.context);
  if (found == contexts_.end()) return;
  Context& context = found->second;
  lock.unlock();
  if (!context.code) {
    context.code = MarkTable::code_for(context.device);
    if (!context.code) return stop("this build has no code for this GPU");
    if (int error = sanitizer_.add_patches(context.code->patch, data.context)) {
      return stop("the Sanitizer API gave error " + std::to_string(error) + " for this GPU");
    }
  }
  if (sanitizer_.patch_instructions(SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, data.module, "on_access") ||
      sanitizer_.patch_instructions(SANITIZER_INSTRUCTION_MEMCPY_ASYNC, data.module, "on_async_copy") ||
      sanitizer_.patch_module(data.module)) {
    return;  // its kernels are taken to touch anything
  }
  MachineCode code(data.pCubin ? std::string_view(data.pCubin, data.cubinSize) : "");
  lock.lock();
  modules_.insert_or_assign(data.module, std::move(code));
}

Piece Footprints::kernel(const Sanitizer_LaunchData& data, bool in_graph) {
  Collection& collection = *Collection::current_;
  std::string name = data.functionName ? data.functionName : "";
  std::optional<Unseen> unseen;
  {
    std::lock_guard lock(mutex_);
    if (auto module = modules_.find(data.module); module != modules_.end()) unseen = module->second.unseen_in(name);
  }
  Piece piece{Piece::Kind::Kernel, demangled(name.c_str())};
  piece.grid = data.gridId;
  // A collective waits for other ranks, whose kernels this thread may have yet to launch.
  bool elsewhere = piece.name.rfind("nccl", 0) == 0 || data.context != collection.context_;
  // All the kernels of a graph are handed the same.
  if (elsewhere && in_graph) stop("a graph has collectives, or work on several GPUs");
  bool marks = collection.table_ && !elsewhere && !stopped_;
  const void* given = marks ? collection.table_->given() : nullptr;
  marks &= sanitizer_.set_launch_data(data.hLaunch, data.function, data.hStream, given) == SANITIZER_SUCCESS;
  collection.marked_ |= marks;
  marks &= unseen.has_value();
  piece.footprint.anywhere = !marks || unseen->anything;
  piece.has_tensor_maps = marks && unseen->tensor_maps;
  if (marks && unseen->constants) piece.footprint.extents.push_back({kConstants, marks::kRead, false});
  return piece;
}

void Footprints::on_node(const Sanitizer_GraphNodeLaunchData& data) {
  Collection& collection = *Collection::current_;
  Piece piece{Piece::Kind::Pool, "graph node"};
  switch (data.nodeType) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      piece = kernel(data.launchData, true);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      piece = copy(data.memcpyData);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      piece = memset(data.memsetData);
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      allocations.add({{data.memAllocData.address, data.memAllocData.address + data.memAllocData.size},
                       Memory::Device,
                       Allocation::Owner::Program,
                       kNoId});
      break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      if (auto freed = allocations.at(data.memFreeAddress))
        piece.footprint.extents.push_back({freed->span, marks::kWrite, false});
      break;
    case CU_GRAPH_NODE_TYPE_EMPTY:
      break;
    default:
      piece.footprint.anywhere = piece.hides_order = true;
  }
  piece.node = data.node;
  collection.pieces_.push_back(std::move(piece));
}

Piece Footprints::copy(const Sanitizer_MemcpyData& data) const {
  Piece piece{Piece::Kind::Copy, "copy"};
  bool flat = data.height <= 1 && data.depth <= 1;
  auto add = [&](uint64_t address, uint64_t pitch, Mode mode) {
    add_rows(piece.footprint,
             flat ? Region{address, data.size}
                  : Region{address, data.width, data.height, pitch, std::max<size_t>(data.depth, 1)},
             mode);
  };
  add(data.srcAddress, data.srcPitch, marks::kRead);
  add(data.dstAddress, data.dstPitch, marks::kWrite);
  return piece;
}

Piece Footprints::memset(const Sanitizer_MemsetData& data) const {
  Piece piece{Piece::Kind::Memset, "memset"};
  add_rows(piece.footprint, {data.address, data.width * data.elementSize, std::max<size_t>(data.height, 1), data.pitch},
           marks::kWrite);
  return piece;
}

// The distance between the slices of a volume is not told, so one may reach to the end of its allocation.
void Footprints::add_rows(Footprint& footprint, Region region, Mode mode) const {
  footprint.anywhere |= !region.begin;  // an array
  if (!region.begin || !region.bytes()) return;
  std::optional<Allocation> allocation = allocations.at(region.begin);
  if (region.slices > 1) {
    footprint.extents.push_back({{region.begin, allocation ? allocation->span.end : region.span().end}, mode, false});
  } else if (!region.has_gaps() || region.rows > kMostRows) {
    footprint.extents.push_back({region.span(), mode, !region.has_gaps()});
  } else {
    region.for_each_row([&](Span row) { footprint.extents.push_back({row, mode}); });
  }
}

}  // namespace streamscope
