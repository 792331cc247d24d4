// The nosync study on real Thrust: one algorithm per column, under par or par_nosync.
//
//   nvcc -O2 -std=c++17 -arch=native thrust_nosync.cu -o thrust_nosync
//   ./thrust_nosync sync|nosync|final-sync
//
// It prints Google Benchmark's JSON, with the names of `streamscope workload nosync`.
#include <thrust/binary_search.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/functional.h>
#include <thrust/gather.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/tabulate.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

using Column = thrust::device_vector<int>;
using Hash = unsigned long long;

constexpr int kColumns = 8, kFewestRows = 256, kMostRows = 1 << 24, kKeys = 1024;
constexpr int kWarmups = 3, kRepetitions = 5, kIterations = 7;
constexpr long long kPrime = 2654435761;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Value {
  int column;
  __host__ __device__ int operator()(long long row) const {
    unsigned mixed = (row + 1) * kPrime + column * 40503;
    return ((mixed ^ (mixed >> 15)) * unsigned(kPrime)) >> 16;
  }
};

struct Shuffle {
  int rows;
  __host__ __device__ int operator()(long long row) const { return row * kPrime % rows; }
};

struct Same {
  __host__ __device__ int operator()(int value) const { return value; }
};

struct IsKey {
  const int* keys;
  __host__ __device__ int operator()(int value) const {
    return thrust::binary_search(thrust::seq, keys, keys + kKeys, value);
  }
};

struct Weighted {
  const int* values;
  __host__ __device__ Hash operator()(int row) const { return values[row] * (2 * Hash(row) + 1); }
};

struct Tables {
  std::vector<Column> sources, results;
  Column map = Column(kMostRows), keys = Column(kKeys);

  Tables() : sources(kColumns), results(kColumns) {
    thrust::sequence(keys.begin(), keys.end(), 0, 61);
    for (int column = 0; column < kColumns; ++column) {
      sources[column].resize(kMostRows);
      results[column].resize(kMostRows);
      thrust::tabulate(sources[column].begin(), sources[column].end(), Value{column});
    }
  }

  Hash hash_results(Hash hash, int rows) const {
    thrust::counting_iterator<int> first(0);
    for (const Column& result : results) {
      Weighted weighted{result.data().get()};
      hash = hash * 31 + thrust::transform_reduce(first, first + rows, weighted, Hash(0), thrust::plus<Hash>());
    }
    return hash;
  }
};

enum Operation { kGather, kScatter, kConcatenate, kContains };
constexpr const char* kNames[] = {"gather", "scatter", "concatenate", "contains"};

template <class Policy>
void apply(Policy policy, Operation operation, Tables& tables, int rows) {
  auto map = tables.map.begin();
  for (int column = 0; column < kColumns; ++column) {
    auto source = tables.sources[column].begin(), result = tables.results[column].begin();
    switch (operation) {
      case kGather:
        thrust::gather(policy, map, map + rows, source, result);
        break;
      case kScatter:
        thrust::scatter(policy, source, source + rows, map, result);
        break;
      case kConcatenate:  // transform, because thrust::copy of plain data may wait under either policy
        thrust::transform(policy, source + rows / 2, source + rows, result, Same{});
        thrust::transform(policy, source, source + rows / 2, result + rows / 2, Same{});
        break;
      case kContains:
        thrust::transform(policy, source, source + rows, result, IsKey{tables.keys.data().get()});
        break;
    }
  }
}

class Timer {
 public:
  explicit Timer(const std::string& variant) : after_each_(variant == "sync"), after_all_(variant == "final-sync") {
    check(cudaStreamCreate(&stream_));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
  }

  float median_microseconds(Operation operation, Tables& tables, int rows, int iterations) {
    std::vector<float> times(iterations);
    for (float& milliseconds : times) {
      check(cudaEventRecord(start_, stream_));
      if (after_each_) {
        apply(thrust::cuda::par.on(stream_), operation, tables, rows);
      } else {
        apply(thrust::cuda::par_nosync.on(stream_), operation, tables, rows);
      }
      if (after_all_) check(cudaStreamSynchronize(stream_));
      check(cudaEventRecord(stop_, stream_));
      check(cudaEventSynchronize(stop_));
      check(cudaEventElapsedTime(&milliseconds, start_, stop_));
    }
    std::sort(times.begin(), times.end());
    return 1000 * times[iterations / 2];
  }

 private:
  bool after_each_, after_all_;
  cudaStream_t stream_;
  cudaEvent_t start_, stop_;
};

void run(const std::string& variant) {
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, 0));
  Tables tables;
  Timer timer(variant);
  Hash checksum = 0;
  const char* separator = "";
  std::printf("{\"benchmarks\": [");
  for (Operation operation : {kGather, kScatter, kConcatenate, kContains}) {
    for (int rows = kFewestRows; rows <= kMostRows; rows *= 4) {
      thrust::tabulate(tables.map.begin(), tables.map.begin() + rows, Shuffle{rows});
      timer.median_microseconds(operation, tables, rows, kWarmups);
      for (int repetition = 0; repetition < kRepetitions; ++repetition, separator = ",") {
        std::printf("%s\n  {\"name\": \"%s/%d/%d\", \"run_type\": \"iteration\", \"iterations\": %d, "
                    "\"real_time\": %.3f, \"time_unit\": \"us\"}",
                    separator, kNames[operation], rows, kColumns, kIterations,
                    timer.median_microseconds(operation, tables, rows, kIterations));
      }
      checksum = tables.hash_results(checksum, rows);
    }
  }
  std::printf("],\n \"context\": {\"gpu_name\": \"%s\", \"variant\": \"%s\", \"checksum\": \"%016llx\"}}\n",
              device.name, variant.c_str(), checksum);
}

int main(int count, char** arguments) try {
  std::string variant = count == 2 ? arguments[1] : "";
  if (variant != "sync" && variant != "nosync" && variant != "final-sync") {
    throw std::runtime_error("name one variant: sync, nosync or final-sync");
  }
  run(variant);
} catch (const std::exception& error) {
  std::fprintf(stderr, "thrust_nosync: %s\n", error.what());
  return 2;
}
