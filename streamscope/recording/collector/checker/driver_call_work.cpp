// The part of DriverCall for calls that issue work: launches, copies and memsets.
#include "arguments.h"
#include "driver_call.h"
#include "first_times.h"
#include "kernel_arguments.h"

namespace streamscope {
namespace {

KernelArguments kernel_arguments;
decltype(cuDeviceGetAttribute)* device_attribute;
auto& launched = *new FirstTimes<CUfunction>;

constexpr char kAts[] = "kernels on this machine can use any host memory (ATS), which cannot be seen";
constexpr char kHmm[] = "a kernel is given ordinary host memory (HMM), whose use by the host cannot be seen";
constexpr char kHmmUnseen[] =
    "kernels on this machine can use any host memory (HMM), and their footprints are not known";
constexpr char kOldDriver[] =
    "kernels on this machine can use host memory (HMM), and the driver does not tell their arguments";

template <CUdevice_attribute wanted>
bool device_may_have() {
  static const bool has = [] {
    int answer = 0;
    return device_attribute(&answer, wanted, 0) != CUDA_SUCCESS || answer;
  }();
  return has;
}

}  // namespace

bool DriverCall::load_for_work(void* driver) {
  kernel_arguments.load(driver);
  GraphOrder::load(driver);
  return resolve(driver, "cuDeviceGetAttribute", device_attribute);
}

void DriverCall::begin_collecting(const CUpti_CallbackData& data) {
  if (!checker_.footprints || capturing(data)) return;
  collection_.emplace(*checker_.footprints, data.context, traits_.kernel != kNoSlot || traits_.launches_graph);
}

std::optional<DeviceAccesses> DriverCall::collected(const CUpti_CallbackData& data, uint32_t site) {
  if (!collection_) return std::nullopt;
  std::vector<Piece> pieces = collection_->finish(stream_handle(data));
  collection_.reset();
  if (traits_.touches_nothing) pieces.clear();
  bool is_empty = traits_.length != kNoSlot && !slot<size_t>(data, traits_.length);
  if (pieces.empty() && !traits_.touches_nothing && !is_empty) {
    pieces.push_back({Piece::Kind::Pool, name_of(data), {{}, true}});
  }
  if (traits_.launches_graph) {
    const void* graph = slot<const void*>(data, 0);
    if (std::any_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return piece.hides_order; }))
      lose_sight_of_order(kGraph);
    bool known = false;
    checker_.update([&](Ordering&, Watches&) { known = graph_orders.count(graph); });
    if (!known)
      checker_.update([&, order = GraphOrder(pieces)](Ordering&, Watches&) { graph_orders.emplace(graph, order); });
  }
  bool blocking = traits_.kernel == kNoSlot && !traits_.launches_graph && !strstr(data.functionName, "Async");
  return DeviceAccesses(checker_, host_memory, std::move(pieces), site, blocking,
                        [&] { return kernel_arguments.words_with_tensor_maps(traits_, data); });
}

Ticket DriverCall::issue(Ordering& ordering, Reliances& reliances, StreamRef on,
                         std::optional<DeviceAccesses>& accesses, const void* graph) {
  if (on.id == kNoId) reliances.lose_sight("it is not known which stream some work went to"), checker_.hide_order();
  // Each launch of a graph follows the one before, whatever their streams.
  if (graph) ordering.wait(on, graph);
  Ticket ticket = graph ? ordering.record(graph, on) : ordering.issue(on);
  if (!accesses) return ticket;
  reliances.knows_footprints &= accesses->all_seen();
  accesses->hand_over(ticket, ordering.enqueue(on), graph_orders.count(graph) ? &graph_orders.at(graph) : nullptr);
  return ticket;
}

void DriverCall::finish_work(const CUpti_CallbackData& data) {
  uint32_t site = collection_ ? checker_.session.sites.site_of_caller() : kNoId;  // while the kernel runs
  std::optional<DeviceAccesses> accesses = collected(data, site);
  if (!checker_.footprints || (accesses && !accesses->all_seen())) allow_for_ordinary_memory(data);
  bool early = starts_early(traits_, data);
  on_stream(data, [&](Ordering& ordering, Watches&, Reliances& reliances, StreamRef on) {
    if (early) reliances.rely_on_all("it holds back a kernel that may start early");
    if (!accesses) reliances.before_work(ordering.enqueue(on));
    issue(ordering, reliances, on, accesses, traits_.launches_graph ? slot<const void*>(data, 0) : nullptr);
  });
}

void DriverCall::allow_for_ordinary_memory(const CUpti_CallbackData& data) {
  if (device_may_have<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES>()) lose_sight(kAts);
  // Arguments do not show every pointer, so they are relied on only if the user has turned footprints off.
  static const bool trusts_arguments = getenv("STREAMSCOPE_NO_FOOTPRINTS");
  bool blind = !trusts_arguments && (!checker_.footprints || checker_.footprints->stopped());
  if (blind && device_may_have<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS>()) lose_sight(kHmmUnseen);
  if (traits_.kernel == kNoSlot) return;
  // This names the kernel's library in the spool, where it is searched for __managed__ variables.
  if (launched.is_first(slot<CUfunction>(data, traits_.kernel))) checker_.session.sites.site_of_caller();
  if (!device_may_have<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS>()) return;
  if (!kernel_arguments.readable()) return lose_sight(kOldDriver);
  for (uintptr_t word : kernel_arguments.pointers(traits_, data)) {
    if (host_memory.is_ordinary(word)) return lose_sight(kHmm);
  }
}

void DriverCall::enter_copy(const CUpti_CallbackData& data) {
  CopyEnds ends = copy_ends(traits_, data);
  std::optional<HostBuffer> source = host_memory.describe(ends.source, false);
  std::optional<HostBuffer> target = host_memory.describe(ends.target, true);
  if (capturing(data))
    return (source || target) && !checker_.footprints ? warn("copies inside graphs are not checked") : void();
  copies_to_host_ = target.has_value();
  from_pinned_ = source && source->memory == Memory::Pinned;
  stages_ = (source && !from_pinned_ && traits_.check == Meaning::BlockingCopy) ||
            (target && (source || target->memory != Memory::Pinned));
  StreamRef on = stream(data);
  checker_.update_all(
      [&](Ordering& ordering, Watches& watches, Reliances& reliances) {
        const Finished& earlier = ordering.enqueue(on);
        if (!checker_.footprints) reliances.before_work(earlier);
        for (const auto& buffer : {source, target}) {
          // A copy from host to host has ended when its call returns.
          if (buffer && watches.before_copy(*buffer, earlier) && !(source && target)) buffers_.push_back(*buffer);
        }
        if (source || target) finished_ = earlier;
      },
      true);
}

void DriverCall::finish_copy(const CUpti_CallbackData& data) {
  bool blocking = traits_.check == Meaning::BlockingCopy, watched = !blocking && !buffers_.empty();
  uint32_t site = watched || collection_ ? checker_.session.sites.site_of_caller() : kNoId, tid = checker_.session.thread_id();
  if (blocking) checker_.count_unseen_uses();
  std::optional<DeviceAccesses> accesses = collected(data, site);
  on_stream(data, [&](Ordering& ordering, Watches& watches, Reliances& reliances, StreamRef on) {
    Ticket ticket = issue(ordering, reliances, on, accesses);
    if (watched) watches.add(buffers_[0], ticket, site, tid);
    // A copy to the device may return once its source is staged.
    if (blocking && (copies_to_host_ || from_pinned_)) {
      finished_.add(ticket);
      reliances.after_wait_that_stays(finished_, tid);
      checker_.conflicts().after_wait_that_stays(finished_, tid);
    } else if (stages_) {  // drivers wait here, which CUDA does not promise
      checker_.conflicts().after_hint(copies_to_host_ ? ordering.enqueue(on) : finished_);
    }
  });
  if (blocking) finish_wait();
}

}  // namespace streamscope
