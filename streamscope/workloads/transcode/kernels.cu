// Bilinear scaling of an NV12 frame, in integers. Constants in capitals are macros from scaler.py.

#define KERNEL extern "C" __global__ void

typedef long long Wide;
typedef unsigned char Byte;

// Where the centre of a target pixel lies in the source, in 256ths of a pixel. Valid for shrinking only.
static __device__ int locate(int at, int from, int to) { return (2 * at + 1) * from * 128 / to - 128; }

static __device__ int sample(const Byte* plane, Wide pitch, int step, int x, int y) {
  const Byte* top = plane + (y >> 8) * pitch + (x >> 8) * step;
  const Byte* bottom = top + pitch;
  int right = x & 255, down = y & 255;
  int upper = top[0] * (256 - right) + top[step] * right;
  int lower = bottom[0] * (256 - right) + bottom[step] * right;
  return (upper * (256 - down) + lower * down + 32768) >> 16;
}

// Each thread also keeps a running hash of what it writes, so no frame has to leave the GPU.
KERNEL scale(const Byte* luma, Wide luma_pitch, const Byte* chroma, Wide chroma_pitch, Byte* target,
             unsigned* hashes) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned hash = hashes[thread];
  for (int item = thread; item < WIDTH * HEIGHT * 3 / 2; item += gridDim.x * blockDim.x) {
    int column = item % WIDTH, row = item / WIDTH, value;
    if (row < HEIGHT) {
      value = sample(luma, luma_pitch, 1, locate(column, CLIP_WIDTH, WIDTH), locate(row, CLIP_HEIGHT, HEIGHT));
    } else {
      value = sample(chroma + column % 2, chroma_pitch, 2, locate(column / 2, CLIP_WIDTH, WIDTH),
                     locate(row - HEIGHT, CLIP_HEIGHT, HEIGHT));
    }
    target[item] = (Byte)value;
    hash = hash * 31 + value;
  }
  hashes[thread] = hash;
}
