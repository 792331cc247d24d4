// One kernel per algorithm, each working on one column. Constants in capitals are macros from tables.py.

#define KERNEL extern "C" __global__ void
#define FOR_EACH(item, count) \
  for (int item = blockIdx.x * blockDim.x + threadIdx.x; item < (count); item += gridDim.x * blockDim.x)

typedef long long Wide;

KERNEL fill_column(int* values, Wide rows, Wide column) {
  FOR_EACH(row, rows) {
    unsigned mixed = (unsigned)((row + 1LL) * PRIME + column * COLUMN_STEP);
    values[row] = (int)(((mixed ^ (mixed >> 15)) * (unsigned)PRIME) >> 16);
  }
}

KERNEL fill_map(int* map, Wide rows) {
  FOR_EACH(row, rows) map[row] = (int)((Wide)row * PRIME % rows);
}

KERNEL gather(const int* source, const int* map, int* target, Wide rows) {
  FOR_EACH(row, rows) target[row] = source[map[row]];
}

KERNEL scatter(const int* source, const int* map, int* target, Wide rows) {
  FOR_EACH(row, rows) target[map[row]] = source[row];
}

KERNEL copy_rows(const int* source, int* target, Wide rows) {
  FOR_EACH(row, rows) target[row] = source[row];
}

KERNEL contains(const int* source, const int* sorted_keys, int* target, Wide rows) {
  FOR_EACH(row, rows) {
    int value = source[row], at = 0;
    for (int step = KEYS / 2; step; step /= 2) {
      if (sorted_keys[at + step] <= value) at += step;
    }
    target[row] = sorted_keys[at] == value;
  }
}

// Each thread keeps a running hash of its own, so the result does not depend on scheduling.
KERNEL digest(const int* values, Wide rows, unsigned* hashes) {
  unsigned* mine = hashes + blockIdx.x * blockDim.x + threadIdx.x;
  unsigned hash = *mine;
  FOR_EACH(row, rows) hash = hash * 31 + values[row];
  *mine = hash;
}
